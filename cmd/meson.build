tables = static_library('tables', 'commands.c', 'help.c', 'options.c', dependencies: lib)

preheat = executable('preheat', 'main.c', link_with: tables, dependencies: lib, install: true)

describe = executable('describe', 'describe.c', link_with: tables, dependencies: lib)

datadir = get_option('datadir')
foreach form, place : {
  'man': [get_option('mandir') / 'man1', 'preheat.1'],
  'bash': [datadir / 'bash-completion' / 'completions', 'preheat.bash'],
  'zsh': [datadir / 'zsh' / 'site-functions', '_preheat'],
  'schema': [datadir / 'preheat', 'plan.schema.json'],
}
  custom_target(form, output: place[1], command: [describe, form], capture: true,
    install: true, install_dir: place[0])
endforeach
