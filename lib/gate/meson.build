sources = files(
  'coverage.c',
  'free_memory.c',
  'gauge.c',
  'hooks.c',
  'new_keys.c',
  'other_shards.c',
  'throttle.c',
  'verdict.c',
)
