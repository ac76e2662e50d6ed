sources = files(
  'prometheus.c',
  'site.c',
)
