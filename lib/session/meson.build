sources = files(
  'result.c',
  'session.c',
  'standby.c',
)
