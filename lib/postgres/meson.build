sources = files(
  'catalog.c',
  'connect.c',
  'decode.c',
  'pool.c',
  'pool_slot.c',
  'query_reads.c',
  'replication.c',
  'wal_gauge.c',
  'walsender.c',
)
