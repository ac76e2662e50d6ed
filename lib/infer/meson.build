sources = files(
  'recognise.c',
)
