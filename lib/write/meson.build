sources = files(
  'due.c',
  'fit.c',
  'rebuild_locks.c',
  'recheck.c',
  'repeatable.c',
  'tier_ttls.c',
  'writer.c',
)
