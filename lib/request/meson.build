sources = files(
  'fill.c',
  'filled_keys.c',
  'sender.c',
)
