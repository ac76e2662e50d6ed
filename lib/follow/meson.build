sources = files(
  'apply.c',
  'batch.c',
  'listed.c',
)
