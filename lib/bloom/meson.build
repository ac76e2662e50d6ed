sources = files(
  'additions.c',
  'build.c',
  'filter.c',
  'format.c',
  'verify.c',
)
