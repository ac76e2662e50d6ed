sources = files(
  'forecast.c',
  'html.c',
  'junit.c',
  'markup.c',
  'metrics.c',
  'report.c',
  'table.c',
)
