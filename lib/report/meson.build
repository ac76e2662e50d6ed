sources = files(
  'forecast.c',
  'html.c',
  'junit.c',
  'metrics.c',
  'report.c',
  'table.c',
)
