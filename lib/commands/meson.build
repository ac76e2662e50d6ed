sources = files(
  'audit/advice.c',
  'audit/audit.c',
  'audit/health.c',
  'audit/patterns.c',
  'check.c',
  'discover.c',
  'drill/client.c',
  'drill/drill.c',
  'drill/keys.c',
  'drill/reader.c',
  'drill/scenarios.c',
  'drill/traffic.c',
  'follow.c',
  'learn/learn.c',
  'outside.c',
  'preview/preview.c',
  'preview/traffic.c',
  'purge.c',
  'refresh.c',
  'respread.c',
  'run/gate.c',
  'run/rollout.c',
  'run/run.c',
  'verify/busy.c',
  'verify/verify.c',
)

# The drill's reader calls the very script that users get.
script = import('fs').read(meson.project_source_root() / 'plans' / 'bloom.lua')
configure_file(output: 'bloom_script.h', configuration: {
  'BLOOM_SCRIPT': '"' + script.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n') + '"'})
