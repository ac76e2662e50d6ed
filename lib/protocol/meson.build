sources = files(
  'info.c',
  'monitor_stream.c',
  'pgoutput.c',
  'sql_lexer.c',
  'url.c',
)
