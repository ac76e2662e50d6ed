# Without libFuzzer the targets are only compiled, so that they keep up with the code.
fuzz_args = ['-UNDEBUG']
fuzz_entry = static_library('fuzz_entry', 'target.c', c_args: fuzz_args, dependencies: lib)

foreach name : ['info', 'java', 'json', 'key_list', 'marshal', 'msgpack', 'pgoutput', 'php', 'pickle', 'plan', 'sql', 'template', 'url']
  if get_option('fuzz')
    executable('fuzz_' + name, name + '.c', c_args: fuzz_args, dependencies: lib,
      link_whole: fuzz_entry, link_args: '-fsanitize=fuzzer')
  else
    static_library('fuzz_' + name, name + '.c', c_args: fuzz_args, dependencies: lib)
  endif
endforeach
