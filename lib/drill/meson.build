sources = files(
  'application.c',
  'cache.c',
  'drill.c',
  'drill_keys.c',
  'reader.c',
  'redis_setup.c',
  'scenarios.c',
  'traffic.c',
)

# The reference reader calls the very script that users get.
script = import('fs').read(meson.project_source_root() / 'plans' / 'bloom.lua')
configure_file(output: 'bloom_script.h', configuration: {
  'BLOOM_SCRIPT': '"' + script.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n') + '"'})
