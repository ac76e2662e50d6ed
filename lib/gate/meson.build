sources = files(
  'coverage.c',
  'gauge.c',
  'headroom.c',
  'hooks.c',
  'key_history.c',
  'new_keys.c',
  'other_keys.c',
  'other_shards.c',
  'plan_reads.c',
  'room.c',
  'throttle.c',
  'verdict.c',
)
