sources = files(
  'catalog.c',
  'connect.c',
  'decode.c',
  'pool_slot.c',
  'postgres.c',
  'replication.c',
  'replication_reader.c',
  'replication_slot.c',
  'wal_gauge.c',
  'walsender.c',
)
