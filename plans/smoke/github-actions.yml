# Copy this to .github/workflows/, and plan.yaml, fixture.sql and app.py to smoke/. Set the
# repository variable PREHEAT_GIT_URL to where preheat's source can be cloned from.
name: Cache smoke test
on: [push, pull_request]
permissions:
  contents: read

jobs:
  cache-smoke:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    services:
      postgres:
        image: postgres:17
        env:
          POSTGRES_PASSWORD: smoke
        ports: ["5432:5432"]
        # Over TCP: while it initialises, the server already answers on its Unix socket.
        options: --health-cmd "pg_isready -h 127.0.0.1" --health-interval 2s --health-retries 30
      redis:
        image: redis:7
        ports: ["6379:6379"]
        options: --health-cmd "redis-cli ping" --health-interval 2s --health-retries 30
    env:
      PREHEAT_POSTGRES_URL: postgresql://postgres:smoke@127.0.0.1:5432/postgres
      PREHEAT_REDIS_URL: redis://127.0.0.1:6379
      APP_URL: http://127.0.0.1:8000
    steps:
      - uses: actions/checkout@v4
      - name: Install preheat
        env:
          PREHEAT_GIT_URL: ${{ vars.PREHEAT_GIT_URL }}
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends gcc libc6-dev meson pkgconf \
            libcsv-dev libhiredis-dev libjansson-dev libpq-dev libssl-dev libxxhash-dev \
            libcurl4-openssl-dev libexpat1-dev libmicrohttpd-dev \
            liblz4-dev libmsgpack-dev libzstd-dev zlib1g-dev \
            libyaml-dev postgresql-client
          git clone --depth 1 "${PREHEAT_GIT_URL:?}" "$RUNNER_TEMP/preheat"
          cd "$RUNNER_TEMP/preheat"
          meson setup build -Dtests=disabled
          meson compile -C build
          sudo meson install -C build --no-rebuild
      - name: Check, warm and verify
        id: smoke
        run: |
          mkdir -p reports
          psql "$PREHEAT_POSTGRES_URL" -v ON_ERROR_STOP=1 -q -f smoke/fixture.sql
          python3 smoke/app.py >app.log 2>&1  # start your application here
          trap 'kill "$(cat app.pid)"' EXIT
          preheat check smoke/plan.yaml --junit reports/check.xml
          preheat run smoke/plan.yaml --deadline 2m --junit reports/run.xml
          preheat verify smoke/plan.yaml --deadline 2m --junit reports/verify.xml
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: cache-smoke
          path: reports/*.xml
