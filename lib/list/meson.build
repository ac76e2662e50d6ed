sources = files(
  'key_list.c',
  'key_json.c',
  'files.c',
  'key_table.c',
  'selection.c',
)
