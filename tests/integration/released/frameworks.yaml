ttl: {base: 1h}
tiers:
  - {name: django, cache: django, key: "django.{id}", query: "SELECT * FROM wide WHERE id = 1"}
  - {name: django-json, cache: django, key: "django-json.{id}", query: "SELECT id, unit_price, public_id, updated_at, lead_time FROM wide WHERE id = 1", value: json}
  - {name: flask, cache: flask, key: "flask.{id}", query: "SELECT id, title FROM wide WHERE id = 1", value: {class: shop.Product}}
  - {name: rails, cache: rails, key: "rails.{id}", query: "SELECT * FROM wide WHERE id = 1"}
  - {name: laravel, cache: {framework: laravel, version: 8}, key: "laravel.{id}", query: "SELECT * FROM wide WHERE id = 1"}
  - {name: symfony, cache: {framework: symfony, prefix: shop}, key: "symfony.{id}", query: "SELECT id, title FROM wide WHERE id = 1", value: {class: App\Product}}
  - {name: spring, cache: {framework: spring, prefix: shop}, key: "spring.{id}", query: "SELECT * FROM wide WHERE id = 1"}
  - {name: jackson, cache: {framework: spring, prefix: shop}, key: "jackson.{id}", query: "SELECT * FROM wide WHERE id = 1", value: json}
  - {name: keyv, cache: keyv, key: "keyv.{id}", query: "SELECT * FROM wide WHERE id = 1"}
  - {name: go, cache: go-redis-cache, key: "go.{id}", query: "SELECT * FROM wide WHERE id = 1"}
  - {name: aspnet, cache: aspnet, key: "aspnet.{id}", query: "SELECT * FROM wide WHERE id = 1"}
