tiers:
  - name: site
    request:
      url: "${APP_URL}"
      sitemap: /sitemap.xml
      match: "*"
      headers: {Accept-Encoding: gzip}
