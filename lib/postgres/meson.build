sources = files(
  'catalog.c',
  'connect.c',
  'decode.c',
  'pool_slot.c',
  'postgres.c',
)
