sources = files(
  'accounts.c',
  'judges.c',
  'transfer.c',
)
