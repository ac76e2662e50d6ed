sources = files(
  'formulas.c',
  'histogram.c',
  'ranking.c',
)
