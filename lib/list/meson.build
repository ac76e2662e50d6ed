sources = files(
  'key_entry.c',
  'key_list.c',
  'key_table.c',
  'selection.c',
)
