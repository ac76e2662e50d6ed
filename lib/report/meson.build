sources = files(
  'check.c', 'forecast.c', 'report.c', 'run.c', 'table.c', 'tiers.c', 'verify.c')
needs = [job]
