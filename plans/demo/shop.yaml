# Warms a shop's cache before a sale. plans/demo/run tries it on the tables of shop.sql.
# The addresses come from PREHEAT_POSTGRES_URL, PREHEAT_REDIS_URL and SHOP_URL.

# Keys live 60 to 72 minutes, spread evenly, so that they never expire all at once.
ttl: {base: 1h, jitter: 20%}

# Cumulative shares of all keys, hottest first. The gate is checked before each step
# and after the last.
rollout: [1%, 20%, 100%]

gate:
  # Until all keys are written a lower rate passes, provided that the warming has raised it.
  min_hit_rate: 90%
  window: 1s # short, for a demo; the default is 5s
  wait: 10s # how long to keep measuring before giving up

# Hottest first. A key that two tiers name is written once, by the first.
tiers:
  # A list in the plan says what to warm, and the query looks it up in batches, as $1.
  - name: categories
    key: "category:{slug}"
    hot_keys: [phones, shoes, kitchen, audio, toys, books, garden, outdoor]
    query: SELECT slug, title FROM categories WHERE slug = ANY($1)
    value: {format: column, column: title} # a plain string in place of JSON

  # Only the application can render a page, so this tier asks it to. The keys that it then
  # writes get their TTLs spread too, downward.
  - name: pages
    request: {url: "${SHOP_URL}/categories/{slug}", match: "page:*"}
    hot_keys:
      query: SELECT slug FROM categories ORDER BY id

  # The list may also come from a query, or from a text or CSV file.
  - name: bestsellers
    key: "product:{id}"
    hot_keys:
      query: SELECT id FROM products ORDER BY units_sold DESC, id LIMIT 2000
    query: SELECT id, name, price FROM products WHERE id = ANY($1)
    ttl: {base: 90m} # the jitter is still the plan's

  # With no list, each row is a key. The slowest sellers are left to the application.
  - name: catalogue
    key: "product:{id}"
    query: |
      SELECT id, name, price FROM products
      ORDER BY units_sold DESC, id OFFSET 2000 LIMIT 38000
