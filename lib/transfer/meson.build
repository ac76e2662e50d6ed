sources = files(
  'accounts.c',
  'delivery.c',
  'judges.c',
  'pages.c',
  'transfer.c',
)
