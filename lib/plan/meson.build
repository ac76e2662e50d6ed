sources = files(
  'document.c', 'fields.c', 'key_list.c', 'key_table.c', 'plan.c', 'problems.c', 'reader.c',
  'scalars.c', 'validate.c')
needs = [core, dependency('yaml-0.1'), cc.find_library('csv'), openssl]
