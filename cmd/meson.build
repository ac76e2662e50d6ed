command_tables = files('commands.c', 'help.c', 'options.c')

preheat = executable('preheat', 'main.c', 'output.c', command_tables,
  dependencies: [job, report], install: true)
