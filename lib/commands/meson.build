sources = files(
  'audit.c',
  'audit_vitals.c',
  'check.c',
  'discover.c',
  'preview.c',
  'preview_traffic.c',
  'purge.c',
  'refresh.c',
  'respread.c',
  'rollout.c',
  'run.c',
  'verify.c',
)
