sources = files(
  'columns.c',
  'digest.c',
  'encoder.c',
  'footprint.c',
  'json.c',
  'json_member.c',
)
