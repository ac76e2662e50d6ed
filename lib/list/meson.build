sources = files(
  'files.c',
  'key_json.c',
  'key_list.c',
  'key_table.c',
  'key_text.c',
  'pattern.c',
  'selection.c',
  'sitemap.c',
)
