sources = files(
  'coverage.c',
  'gauge.c',
  'headroom.c',
  'hooks.c',
  'new_keys.c',
  'other_shards.c',
  'throttle.c',
  'verdict.c',
)
