sources = files(
  'forecast.c',
  'html.c',
  'junit.c',
  'metrics.c',
  'report.c',
  'requests.c',
  'table.c',
)
