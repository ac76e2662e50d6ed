# A version 1 plan as release 1.0.0 ran it. Every later release must store the same bytes for it.
version: 1
name: released
params: {tenant: "${RELEASED_TENANT:-acme}"}
x-lookup: &lookup
  query: SELECT * FROM products WHERE id = ANY($1)
x-all: &all
  query: SELECT * FROM products ORDER BY id
ttl: {base: 1h30m, jitter: 20%, spread: both}
write: {batch: 2, max_value_size: 512KiB}
rollout: [10%, {keys: 50, pause: 1ms}, 100%]
gate: {min_coverage: 0.9}
tiers:
  - {<<: *lookup, name: json, key: "product:{id}", hot_keys: {file: ids.txt}, missing: {value_base64: AE5VTEw=, ttl: 90}}
  - {<<: *lookup, name: hash, key: "hash:{id}", hot_keys: {file: ids.tsv}, value: hash}
  - name: column
    key: "raw:{{{tenant}}}:{id}"
    hot_keys: {file: pairs.csv}
    query: SELECT * FROM products JOIN unnest($1::text[], $2::bigint[]) AS hot(tenant, id) USING (tenant, id)
    value: {format: column, column: raw}
  - {<<: *lookup, name: copies, key: "copy:{id}", hot_keys: [{id: 2}], value: {columns: [name, id]}, copies: 2}
  - <<: *lookup
    name: envelope
    key: "stale:{id}"
    hot_keys: {query: "SELECT min(id) FROM products WHERE tenant = current_setting('preheat.tenant')"}
    value: {columns: [id]}
    logical_expiry: {grace: forever}
  - {<<: *all, name: fields, key: "fields:{tenant}", value: {format: hash, field: id, column: price}}
  - {<<: *all, name: list, key: "list:{tenant}", value: {format: list, member: name}}
  - {<<: *all, name: set, key: "set:{tenant}", value: {format: set, member: id}}
  - {<<: *all, name: zset, key: "zset:{tenant}", value: {format: zset, member: id, score: price}}
