sources = files(
  'address.c',
  'site.c',
)
