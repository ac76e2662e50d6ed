sources = files(
  'accounts.c',
  'transfer.c',
)
