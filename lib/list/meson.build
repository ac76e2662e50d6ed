sources = files(
  'files.c',
  'heat.c',
  'key_json.c',
  'key_list.c',
  'key_log.c',
  'key_table.c',
  'key_xml.c',
  'pattern.c',
  'selection.c',
  'sitemap.c',
  'table_rows.c',
)
