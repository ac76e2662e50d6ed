# The benchmark builds it when a case needs it.
executable('relay', 'bench/relay.c', build_by_default: get_option('tests').enabled())

cmocka = dependency('cmocka', required: get_option('tests'), include_type: 'system')
if not cmocka.found()
  subdir_done()
endif

# unit/LAYER/SUBJECT.c is a program that links only its own layer and those below it.
subjects = {
  'base': ['key_set', 'number_map', 'spool', 'text', 'units'],
  'core': [
    'calendar', 'columns', 'digest', 'encoder', 'gate', 'histogram', 'info', 'json', 'pacer',
    'lapse', 'room', 'schedule', 'shard', 'sql', 'template', 'url'],
  'plan': ['key_list', 'plan'],
}

foreach layer, names : subjects
  foreach name : names
    program = executable('test-@0@-@1@'.format(layer, name), 'unit' / layer / name + '.c',
      dependencies: [get_variable(layer), cmocka], include_directories: 'unit')
    test(name, program, suite: layer, timeout: 120)
  endforeach
endforeach
