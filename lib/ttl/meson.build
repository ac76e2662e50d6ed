sources = files(
  'cliffs.c',
  'schedule.c',
  'spread.c',
  'tally.c',
)
