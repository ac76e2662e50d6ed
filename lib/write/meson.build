sources = files(
  'changed.c',
  'dry_run.c',
  'due.c',
  'example.c',
  'head_start.c',
  'memory_fit.c',
  'rebuild_locks.c',
  'recheck.c',
  'removal.c',
  'repeatable.c',
  'tier_ttls.c',
  'writer.c',
)
