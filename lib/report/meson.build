sources = files(
  'forecast.c',
  'junit.c',
  'metrics.c',
  'report.c',
  'requests.c',
  'table.c',
)
