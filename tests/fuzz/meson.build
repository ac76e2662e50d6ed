# Without libFuzzer each target is a test that runs its seeds.
fuzz_args = ['-UNDEBUG']
fuzz_entry = static_library('fuzz_entry', 'target.c', c_args: fuzz_args, dependencies: lib)

foreach name : ['info', 'java', 'json', 'key_list', 'marshal', 'msgpack', 'pgoutput', 'php', 'pickle', 'plan', 'sql', 'template', 'url']
  if get_option('fuzz')
    executable('fuzz_' + name, name + '.c', c_args: fuzz_args, dependencies: lib,
      link_whole: fuzz_entry, link_args: '-fsanitize=fuzzer')
  else
    replay = executable('fuzz_' + name, name + '.c', 'replay.c', c_args: fuzz_args,
      dependencies: lib, link_with: fuzz_entry)
    test('fuzz/' + name, replay, args: meson.current_source_dir() / 'seeds' / name)
  endif
endforeach
