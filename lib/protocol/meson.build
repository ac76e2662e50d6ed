sources = files(
  'info.c',
  'monitor_stream.c',
  'pgoutput.c',
  'resp.c',
  'url.c',
)
