sources = files(
  'bytes.c', 'error.c', 'files.c', 'key_set.c', 'lines.c', 'log.c', 'loop.c', 'memory.c',
  'number_map.c', 'random.c', 'retry.c', 'signals.c', 'spool.c', 'statistics.c', 'text.c',
  'units.c')
needs = [cc.find_library('m'), dependency('libxxhash'), jansson]
