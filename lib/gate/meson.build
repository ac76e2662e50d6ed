sources = files(
  'coverage.c',
  'gauge.c',
  'other_keys.c',
  'plan_reads.c',
  'room.c',
  'throttle.c',
  'verdict.c',
)
