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
  'follow.c',
  'learn/conditions.c',
  'learn/draft.c',
  'learn/gaps.c',
  'learn/key_guess.c',
  'learn/learn.c',
  'learn/origin.c',
  'learn/plan_text.c',
  'learn/seen_keys.c',
  'learn/tables.c',
  'live_keys.c',
  'outside.c',
  'preview.c',
  'purge.c',
  'refresh.c',
  'respread.c',
  'run/gate.c',
  'run/hooks.c',
  'run/run.c',
  'verify/busy.c',
  'verify/verify.c',
)

# The drill's reader calls the very script that users get.
script = import('fs').read(meson.project_source_root() / 'plans' / 'bloom.lua')
configure_file(output: 'bloom_script.h', configuration: {
  'BLOOM_SCRIPT': '"' + script.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n') + '"'})
