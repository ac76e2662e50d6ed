sources = files(
  'catalog.c',
  'connect.c',
  'decode.c',
  'pool_slot.c',
  'pool.c',
  'replication.c',
  'walsender.c',
)
