# shellcheck shell=bash
# Sourced by the scripts that must work on a fresh Debian or Ubuntu machine.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=${PREHEAT_BUILD_DIR:-$root/build}
# Debian's interpreter is the one that sees the python3-* packages.
python() { PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=$root/tests /usr/bin/python3 "$@"; }

install_packages() {
    local package missing=() as_root=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    ((EUID == 0)) || as_root=(sudo)
    echo "Installing ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# What it takes to build preheat, and to run it against throwaway servers; then any others.
install_basics() {
    install_packages gcc libc6-dev meson ninja-build pkg-config libcsv-dev libhiredis-dev \
        libcurl4-openssl-dev libexpat1-dev libjansson-dev libmicrohttpd-dev libpq-dev libssl-dev libxxhash-dev \
        libyaml-dev liblz4-dev libmsgpack-dev \
        libzstd-dev zlib1g-dev tzdata postgresql redis-server python3 python3-psycopg2 python3-redis "$@"
}

# The cache libraries and database drivers of tests/run-clients.
install_clients() {
    install_basics python3-pytest python3-pytest-xdist python3-yaml \
        python3-django python3-django-redis python3-flask-caching python3-msgpack python3-psycopg python3-lz4 \
        python3-django-cacheops gunicorn \
        ruby ruby-activerecord ruby-activesupport ruby-pg ruby-redis \
        php-cli php-illuminate-cache php-illuminate-redis php-pgsql php-redis php-symfony-cache \
        libjackson2-databind-java libpostgresql-jdbc-java libspring-context-java libspring-jdbc-java
    command -v javac >/dev/null || install_packages default-jdk-headless
    command -v node >/dev/null || install_packages nodejs
    command -v npm >/dev/null || install_packages npm
    (cd "$root/tests/integration/clients/node" &&
        npm install --no-package-lock --ignore-scripts --no-audit --no-fund --loglevel=error)
}

# Arguments go to `meson setup`.
build_preheat() {
    local again=()
    [[ ! -f $build/build.ninja ]] || again=(--reconfigure)
    local log
    log=$(meson setup "${again[@]}" "$@" "$build" "$root" 2>&1 && ninja -C "$build" 2>&1) || {
        echo "$log" >&2
        return 1
    }
    export PREHEAT=$build/cmd/preheat
}
