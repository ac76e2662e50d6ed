ARG BASE_IMAGE=debian:13-slim

FROM ${BASE_IMAGE} AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev meson ninja-build pkgconf \
        libcsv-dev libcurl4-openssl-dev libexpat1-dev libhiredis-dev \
        libjansson-dev libmicrohttpd-dev libpq-dev libssl-dev libxxhash-dev libyaml-dev \
        liblz4-dev libmsgpack-dev libzstd-dev zlib1g-dev
WORKDIR /source
COPY . .
RUN meson setup build --prefix=/usr/local --strip -Dtests=disabled \
    && meson install -C build --destdir /staged

FROM ${BASE_IMAGE}
# TLS needs ca-certificates, and ttl.avoid needs tzdata. Names such as US/Eastern are in tzdata-legacy.
# curl and jq are for hooks, such as plans/ask-prometheus.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates tzdata tzdata-legacy curl jq \
        libcsv3 libcurl4t64 libexpat1 libmicrohttpd12t64 \
        libhiredis1.1.0 libjansson4 libpq5 libssl3t64 libxxhash0 libyaml-0-2 \
        liblz4-1 libmsgpack-c2 libzstd1 zlib1g \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin preheat
COPY --from=build /staged /
# Kubernetes can check runAsNonRoot only against a number.
USER 10001:10001
WORKDIR /plans
# No shell in between, so that preheat itself gets SIGTERM.
ENTRYPOINT ["/usr/local/bin/preheat"]
CMD ["--help"]
