sources = files(
  'frequent.c',
  'histogram.c',
  'percentile.c',
  'ranking.c',
  'trend.c',
)
