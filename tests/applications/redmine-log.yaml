tiers:
  - name: issues
    request: {url: "${APP_URL}/issues/{id}", match: "redmine:formatted_text/*/issues/*"}
    hot_keys: {file: access.log*, pattern: '"GET /issues/{id:digits} HTTP/1.1" 200'}
  - name: wiki
    request: {url: "${APP_URL}/projects/{project}/wiki/{page}", match: "redmine:formatted_text/*/wiki_contents/*"}
    hot_keys: {file: access.log*, pattern: '"GET /projects/{project}/wiki/{page} HTTP/1.1" 200'}
