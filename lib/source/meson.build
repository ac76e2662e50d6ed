sources = files(
  'cheap_rows.c',
  'line_exchange.c',
  'list_entries.c',
  'list_lookup.c',
  'list_planner.c',
  'list_spelling.c',
  'query_rows.c',
  'row_groups.c',
  'row_item.c',
  'source.c',
  'statement.c',
  'value_command.c',
)
