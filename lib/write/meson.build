sources = files(
  'changed.c',
  'dry_run.c',
  'due.c',
  'memory_fit.c',
  'rebuild_locks.c',
  'recheck.c',
  'repeatable.c',
  'row_count.c',
  'sink.c',
  'tier_ttls.c',
  'untouched.c',
  'writer.c',
)
