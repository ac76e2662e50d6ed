sources = files(
  'coverage.c',
  'gauge.c',
  'plan_reads.c',
  'room.c',
  'throttle.c',
  'verdict.c',
)
