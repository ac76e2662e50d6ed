sources = files(
  'lexer.c',
)
