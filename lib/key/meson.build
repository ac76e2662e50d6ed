sources = files(
  'clashes.c',
  'shard.c',
  'template.c',
)
