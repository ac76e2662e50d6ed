sources = files(
  'application.c',
  'cache.c',
  'drill.c',
  'drill_keys.c',
  'reader.c',
  'redis_setup.c',
  'scenarios.c',
  'traffic.c',
)
