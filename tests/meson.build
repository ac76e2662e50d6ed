# The benchmark builds it when a case needs it.
executable('relay', 'bench/relay.c', build_by_default: get_option('tests').enabled())

cmocka = dependency('cmocka', required: get_option('tests'), include_type: 'system')
if cmocka.found()
  subdir('unit')
endif
