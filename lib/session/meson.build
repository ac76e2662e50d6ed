sources = files(
  'result.c',
  'session.c',
)
