# A release whose new version reads keys under a new prefix: warm them, then let traffic in step
# by step, and send it back if the cache does not hold up.
#
#   CACHE_VERSION=v2 preheat run plans/release.yaml --compare-with "$STAGING_REDIS_URL"
#
# Compare with a Redis that the new version has filled. In production only the old version's keys
# exist, so the new prefix would look like a mistake there. The old version deletes only its own
# keys, so if rows change before it is gone, keep the new ones true with `preheat follow`.
name: release

ttl:
  base: 1h
  jitter: 20%                    # 60 to 72 minutes, so the keys do not expire together

postgres:
  max_rows_per_second: 20000     # the database still serves the old version

rollout:
  - 10%                          # the hottest tenth first
  - 50%
  - 100%
  - {traffic: 5%, pause: "${SOAK:-1m}"}
  - {traffic: 25%, pause: "${SOAK:-1m}"}
  - {traffic: 100%}

hooks:
  traffic: [./shift-traffic]     # gets PREHEAT_TRAFFIC_PERCENT
  abort: [./shift-traffic, "0"]  # runs if the job stops after traffic began to move
  timeout: 1m

# Checked before each step and after the last. Once traffic has moved, silence fails it too.
gate:
  window: ${GATE_WINDOW:-5s}
  min_hit_rate: 80%
  max_evictions_per_second: 0
  max_db_active: 50              # misses that pile up on the database

tiers:                           # hottest first
  - name: settings
    key: "${CACHE_VERSION:-v2}:settings"
    query: SELECT name, value FROM settings
    value: {format: hash, field: name, column: value}
    ttl: {base: 6h}

  - name: bestsellers
    key: "${CACHE_VERSION:-v2}:product:{id}"
    hot_keys: {file: keys/bestsellers.txt}
    query: SELECT id, name, price FROM products WHERE id = ANY($1)
    max_missing: 5%              # more ids with no row mean a stale list, or the wrong database

  - name: rankings
    key: "${CACHE_VERSION:-v2}:category:{category}:top"
    query: SELECT category, id, sold FROM products
    value: {format: zset, member: id, score: sold}
    ttl: {base: 15m}
