sources = files(
  'forecast.c',
  'junit.c',
  'metrics.c',
  'report.c',
  'table.c',
)
