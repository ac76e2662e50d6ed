sources = files(
  'clashes.c',
  'filter.c',
  'name.c',
  'shard.c',
  'template.c',
)
