sources = files(
  'clashes.c',
  'filter.c',
  'name.c',
  'patterns.c',
  'purpose.c',
  'segment.c',
  'shard.c',
  'template.c',
)
