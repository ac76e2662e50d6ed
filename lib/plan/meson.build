sources = files(
  'document.c',
  'fields.c',
  'list_rule.c',
  'load.c',
  'reader.c',
  'validate.c',
  'validate_request.c',
  'validate_tier.c',
  'validate_value.c',
)
