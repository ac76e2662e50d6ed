sources = files(
  'clashes.c',
  'filter.c',
  'name.c',
  'patterns.c',
  'segment.c',
  'shard.c',
  'template.c',
)
