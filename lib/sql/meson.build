sources = files(
  'explain.c',
  'lexer.c',
  'plain_select.c',
)
