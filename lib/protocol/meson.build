sources = files(
  'info.c',
  'monitor_stream.c',
  'pgoutput.c',
  'resp.c',
  'sql_lexer.c',
  'url.c',
)
