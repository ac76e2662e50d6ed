tiers:
  - name: articles
    request:
      url: "${APP_URL}/wiki/{title}"
      match: "*:pcache:*"
    hot_keys:
      file: access.log*
      pattern: '"GET /wiki/{title:rest} HTTP/1.1" 200'
