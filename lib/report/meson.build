sources = files(
  'advice.c', 'audit.c', 'check.c', 'discover.c', 'drill.c', 'forecast.c', 'junit.c',
  'metrics.c', 'purge.c', 'report.c', 'run.c', 'table.c', 'tiers.c', 'verify.c')
needs = [job]
