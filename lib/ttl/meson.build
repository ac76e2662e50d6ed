sources = files(
  'calendar.c',
  'cliffs.c',
  'expired.c',
  'schedule.c',
  'tally.c',
)
