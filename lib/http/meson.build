sources = files(
  'address.c',
  'listener.c',
  'push.c',
  'site.c',
)
