tiers:
  - name: products
    request:
      url: "${APP_URL}/products/{id}/"
      match: ":1:views.decorators.cache.*"
      headers: {Accept-Encoding: gzip}
    hot_keys: {file: access.log*, pattern: '"GET /products/{id:digits}/'}
  - name: categories
    request: {url: "${APP_URL}/categories/{id}/", match: "q:*"}
    hot_keys: {file: access.log*, pattern: '"GET /categories/{id:digits}/'}
