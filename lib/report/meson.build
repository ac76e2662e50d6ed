sources = files(
  'check.c', 'forecast.c', 'junit.c', 'metrics.c', 'report.c', 'run.c', 'table.c', 'tiers.c',
  'verify.c')
needs = [job]
