tiers:
  - name: articles
    request:
      url: "${APP_URL}"
      sitemap: /sitemap/sitemap-index-wiki.xml
      match: "*:pcache:*"
