sources = files(
  'build.c',
  'filter.c',
  'upkeep.c',
)
