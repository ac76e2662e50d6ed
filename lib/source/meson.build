sources = files(
  'copy.c',
  'keyed.c',
  'list.c',
  'list_spelling.c',
  'query.c',
  'range_bounds.c',
  'ranges.c',
  'row_bound.c',
  'rows.c',
  'source.c',
  'statement.c',
  'value_command.c',
)
