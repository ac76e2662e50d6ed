sources = files(
  'item.c',
)
