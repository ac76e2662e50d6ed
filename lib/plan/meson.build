sources = files(
  'document.c',
  'fields.c',
  'plan.c',
  'problems.c',
  'reader.c',
  'scalars.c',
  'validate.c',
  'validate_follow.c',
  'validate_framework.c',
  'validate_list.c',
  'validate_value.c',
  'validator.c',
)
