sources = files(
  'cliffs.c',
  'schedule.c',
  'tally.c',
)
