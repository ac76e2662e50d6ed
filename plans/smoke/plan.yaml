# A smoke test: do the plan's queries still fit the schema, and do they give what the application caches?
# Put your own tiers here.
name: smoke

ttl: {base: 10m, jitter: 20%}

write:
  compare: require    # on an empty Redis, a plan could else be checked only against itself

gate:
  min_coverage: 100%  # CI has no traffic, so there is no hit rate to gate on

tiers:
  - name: samples     # the application fills a few keys, which prove the next tier
    request: {url: "${APP_URL}/products/{id}", match: "product:*"}
    hot_keys: [1, 2, 3]

  - name: products
    key: "product:{id}"
    hot_keys: [1, 2, 3, 4]
    query: SELECT id, name, price FROM products WHERE id = ANY($1)
    max_missing: 0    # the fixture has every one
