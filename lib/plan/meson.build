sources = files(
  'document.c',
  'fields.c',
  'key_entry.c',
  'key_list.c',
  'key_table.c',
  'plan.c',
  'problems.c',
  'reader.c',
  'scalars.c',
  'validate.c',
  'validate_value.c',
)
