# A smoke test: do the plan's queries still fit the schema, and does Redis get what they say?
# Put your own tiers here, or point the job at the plan that you deploy.
name: smoke

ttl: {base: 10m, jitter: 20%}

gate:
  min_coverage: 100%  # CI has no traffic, so there is no hit rate to gate on

tiers:
  - name: products
    key: "product:{id}"
    hot_keys: [1, 2, 3]
    query: SELECT id, name, price FROM products WHERE id = ANY($1)
    max_missing: 0    # the fixture has every one

  - name: categories
    key: "category:{category}"
    query: SELECT category, id FROM products
    value: {format: set, member: id}
