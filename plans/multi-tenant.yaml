# Many tenants in one database and one cache, warmed a region at a time.
#
#   REGION=eu preheat run plans/multi-tenant.yaml
name: tenants-${REGION:-eu}      # the lock goes by the name, so regions can run side by side

params:
  region: ${REGION:-eu}

ttl: {base: 2h, jitter: 25%}

redis:
  max_keys_per_second: 20000     # leave room for the tenants that are being served

rollout: [25%, 100%]

# {{ and }} are literal braces: "t:{acme}:..." is a hash tag, which keeps a tenant's keys on one
# node of a cluster, where one command can read several.
tiers:
  - name: tenants
    key: "t:{{{slug}}}:profile"
    query: SELECT slug, name FROM tenants WHERE region = current_setting('preheat.region')
    value: {format: hash}
    ttl: {base: 12h}

  - name: admins
    key: "t:{{{tenant}}}:admins"
    query: |
      SELECT a.tenant, a.id
      FROM accounts a JOIN tenants t ON t.slug = a.tenant
      WHERE a.role = 'admin' AND t.region = current_setting('preheat.region')
    value: {format: set, member: id}
    ttl: {base: 10m}             # a revoked role should not linger

  # An id means nothing without its tenant, so the list has both, and the query gets an array for
  # each placeholder in the order of the key. Other regions' entries count as missing.
  - name: active-accounts
    key: "t:{{{tenant}}}:account:{id}"
    hot_keys: {file: keys/active-accounts.csv}
    query: |
      SELECT a.*
      FROM unnest($1::text[], $2::bigint[]) AS wanted (tenant, id)
      JOIN accounts a USING (tenant, id)
      JOIN tenants t ON t.slug = a.tenant
      WHERE t.region = current_setting('preheat.region')
    value: {format: json, columns: [id, name, role]}  # the password hash stays out of the cache
