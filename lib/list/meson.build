sources = files(
  'files.c',
  'heat.c',
  'key_json.c',
  'key_list.c',
  'key_table.c',
  'pattern.c',
  'selection.c',
  'table_rows.c',
)
