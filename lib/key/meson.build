sources = files(
  'clashes.c',
  'patterns.c',
  'purpose.c',
  'shard.c',
  'template.c',
)
