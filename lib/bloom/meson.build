sources = files(
  'build.c',
  'filter.c',
  'format.c',
  'verify.c',
)
