sources = files(
  'application.c',
  'cache.c',
  'catalog.c',
  'drill.c',
  'reader.c',
  'scenarios.c',
  'stage.c',
  'traffic.c',
)

# The reference reader calls the very script that users get.
script = import('fs').read(meson.project_source_root() / 'plans' / 'bloom.lua')
configure_file(output: 'bloom_script.h', configuration: {
  'BLOOM_SCRIPT': '"' + script.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n') + '"'})
