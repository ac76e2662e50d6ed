version: 1
name: sale
x-short: &short {base: 90s, jitter: 10s, spread: both}
params: {campaign: "${CAMPAIGN:-spring}"}
postgres: {url: "${DATABASE_URL}", connections: 2, statement_timeout: 5m, max_rows_per_second: 500}
redis:
  url: rediss://user:word@cache:6380/1
  tls: {ca_file: ca.pem, cert_file: cert.pem, server_name: cache}
  sentinel: {master: main, nodes: ["a:26379", "[::1]:26379"]}
  proxy: false
retry: {timeout: 1m30s}
ttl:
  base: 1h
  max: 2d
  hold_until: 2020-03-01T02:00:00.5+08:00
  avoid: [{from: "23:00", to: "01:00"}]
  timezone: Asia/Shanghai
  max_expiries_per_second: 500
write: {existing: overwrite, batch: 100, max_value_size: 1MiB, recheck: true, publish: changed}
refresh: {ahead: 25%}
rollout: [10, {keys: 100%, pause: 500ms, min_hit_rate: 0.4}, {traffic: 5%}, {traffic: 100%}]
hooks: {traffic: [./shift, now], abort: [./back], timeout: 5m}
gate: {on_no_traffic: pass, max_memory: 70%, max_latency: 20ms, max_replica_lag: 16MiB}
tiers:
  - name: a
    key: "a:{{{id}}}"
    hot_keys: {query: SELECT 1 AS id}
    query: |
      SELECT * FROM a WHERE id = ANY($1) -- one batch
    ttl: {<<: *short, min: 5s}
    write: {rebuild_lock: {key: "lock:{id}", ttl: 10s}}
    max_missing: 1%
    missing: {value_base64: AAE=, ttl: 60s}
    copies: 8
    logical_expiry: {unit: s, grace: forever}
  - {name: b, key: "b:{x}", query: TABLE b, value: {format: zset, member: m, score: s}}
  - {name: c, key: c, query: TABLE c, value: {format: hash, field: f, column: v}, allow_empty: yes}
