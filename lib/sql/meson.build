sources = files(
  'lexer.c',
  'plain_select.c',
)
