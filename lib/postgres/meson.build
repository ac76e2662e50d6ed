sources = files(
  'catalog.c',
  'connect.c',
  'decode.c',
  'explain.c',
  'pool.c',
  'pool_slot.c',
  'replication.c',
  'scans.c',
  'walsender.c',
)
