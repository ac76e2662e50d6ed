sources = files(
  'accounts.c',
  'delivery.c',
  'judges.c',
  'transfer.c',
)
