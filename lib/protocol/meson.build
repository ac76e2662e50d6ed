sources = files(
  'info.c',
  'monitor_line.c',
  'monitor_stream.c',
  'resp.c',
  'url.c',
)
