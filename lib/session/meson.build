sources = files(
  'capture.c',
  'result.c',
  'session.c',
  'standby.c',
)
