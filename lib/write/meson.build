sources = files(
  'dry_run.c',
  'due.c',
  'fit.c',
  'rebuild_locks.c',
  'recheck.c',
  'repeatable.c',
  'tier_ttls.c',
  'writer.c',
)
