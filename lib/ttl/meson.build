sources = files(
  'expiries.c',
  'schedule.c',
)
