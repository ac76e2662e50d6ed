ttl: {base: 1h, jitter: 0.2}
rollout: [10%, 50%, 100%]
gate: {min_hit_rate: 80%}
tiers:
  - name: bestsellers
    key: "product:{id}"
    hot_keys: [1, "product:2", {id: 3}]
    query: SELECT id, name FROM products WHERE id = ANY($1)
