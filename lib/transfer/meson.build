sources = files(
  'counts.c',
  'limits.c',
  'transfer.c',
)
