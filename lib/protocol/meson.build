sources = files(
  'info.c',
  'monitor_line.c',
  'resp.c',
  'url.c',
)
