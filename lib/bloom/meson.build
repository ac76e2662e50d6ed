sources = files(
  'build.c',
  'filter.c',
)
