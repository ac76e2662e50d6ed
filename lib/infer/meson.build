sources = files(
  'planned_cells.c',
  'recognise.c',
  'records.c',
  'settings.c',
  'settings_hint.c',
  'settings_text.c',
  'sources.c',
  'tier_value.c',
)
