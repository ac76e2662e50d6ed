sources = files(
  'clashes.c',
  'name.c',
  'shard.c',
  'template.c',
)
