sources = files(
  'catalog.c', 'connect.c', 'decode.c', 'postgres.c', 'statement.c')
needs = [core, dependency('libpq', include_type: 'system')]
