# A flash sale: a few very hot keys, none of which may expire while the sale is on.
#
#   CAMPAIGN=spring SALE_ENDS=$(date -d '+3 hours' -Iseconds) preheat run plans/flash-sale.yaml
name: flash-sale

params:
  campaign: ${CAMPAIGN:-spring}  # SQL reads it with current_setting, so it needs no quoting

ttl:
  base: 30m
  jitter: 10m
  # No key expires before this. A time that has passed, as the default has, holds nothing.
  hold_until: ${SALE_ENDS:-1970-01-01T00:00:00Z}
  avoid: [{from: "19:30", to: "22:30"}]  # nor in the evening peak
  timezone: Asia/Shanghai
  max_expiries_per_second: 200   # what the database can rebuild afterwards

gate:
  min_coverage: 100%             # before the sale there is no traffic to give a hit rate

tiers:
  # Every visitor reads this. sale:spring:page:1 to :8 spread over a cluster's nodes, and the
  # application picks one at random.
  - name: landing-page
    key: "sale:{campaign}:page"
    query: |
      SELECT campaign, count(*) AS offers, min(price) AS lowest_price
      FROM offers WHERE campaign = current_setting('preheat.campaign') GROUP BY campaign
    copies: 8

  # Readers go on serving the old value past its stamp, while one of them rebuilds it.
  - name: offers
    key: "sale:offer:{product_id}"
    hot_keys: {file: keys/advertised.txt}
    query: |
      SELECT o.product_id, p.name, o.price
      FROM offers o JOIN products p ON p.id = o.product_id
      WHERE o.campaign = current_setting('preheat.campaign') AND o.product_id = ANY($1)
    logical_expiry: {grace: 10m}
    # An advertised offer that was withdrawn still gets clicks. A marker keeps them off the
    # database; its short TTL is not held.
    missing: {value: __NULL__, ttl: 60s}
    max_missing: 2

  # The application counts these down in Redis, so a second run must not fill them up again.
  # Once orders come in they differ from their rows: verify the other tiers with --tier.
  - name: stock
    key: "sale:stock:{product_id}"
    query: |
      SELECT product_id, stock FROM offers WHERE campaign = current_setting('preheat.campaign')
    value: {format: column, column: stock}
    write: {existing: keep, may_differ: [stock]}
