sources = files(
  'recognise.c',
  'tier_value.c',
)
