sources = files(
  'heat.c',
  'key_entry.c',
  'key_list.c',
  'key_table.c',
  'key_text.c',
  'list_files.c',
  'pattern.c',
  'selection.c',
  'skipped.c',
)
