sources = files(
  'catalog.c',
  'connect.c',
  'decode.c',
  'postgres.c',
  'statement.c',
)
