# Add this job to .gitlab-ci.yml, and copy plan.yaml, fixture.sql and app.py to smoke/. Set the
# CI/CD variable PREHEAT_GIT_URL to where preheat's source can be cloned from.
cache-smoke:
  image: debian:13-slim
  timeout: 10m
  services:
    - {name: "postgres:17", alias: postgres}
    - {name: "redis:7", alias: redis}
  variables:
    POSTGRES_PASSWORD: smoke
    PREHEAT_POSTGRES_URL: postgresql://postgres:smoke@postgres:5432/postgres
    PREHEAT_REDIS_URL: redis://redis:6379
    APP_URL: http://127.0.0.1:8000
  before_script:
    - apt-get update
    - >-
      apt-get install -y --no-install-recommends ca-certificates git gcc libc6-dev meson pkgconf
      libcsv-dev libhiredis-dev libjansson-dev libpq-dev libssl-dev libxxhash-dev libyaml-dev
      libcurl4-openssl-dev libexpat1-dev libmicrohttpd-dev
      liblz4-dev libmsgpack-dev libzstd-dev zlib1g-dev
      postgresql-client tzdata
    - git clone --depth 1 "${PREHEAT_GIT_URL:?}" /tmp/preheat
    - meson setup /tmp/preheat/build /tmp/preheat -Dtests=disabled
    - meson install -C /tmp/preheat/build
  script:
    - mkdir -p reports
    - psql "$PREHEAT_POSTGRES_URL" -v ON_ERROR_STOP=1 -q -f smoke/fixture.sql
    - python3 smoke/app.py >app.log 2>&1  # start your application here
    - trap 'kill "$(cat app.pid)"' EXIT
    - preheat check smoke/plan.yaml --junit reports/check.xml
    - preheat run smoke/plan.yaml --deadline 2m --junit reports/run.xml
    - preheat verify smoke/plan.yaml --deadline 2m --junit reports/verify.xml
  artifacts:
    when: always
    reports:
      junit: reports/*.xml
