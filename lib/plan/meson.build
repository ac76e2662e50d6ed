sources = files(
  'document.c',
  'fields.c',
  'load.c',
  'reader.c',
  'validate.c',
  'validate_value.c',
)
