libraries = [
  cc.find_library('m'),
  cc.find_library('csv'),
  dependency('expat'),
  dependency('hiredis', version: '>=0.14', include_type: 'system'),
  dependency('jansson', version: '>=2.13'),
  dependency('libcurl', version: '>=7.84'),
  dependency('liblz4'),
  dependency('libmicrohttpd', version: '>=0.9.73'),
  dependency('libpq', include_type: 'system'),
  dependency('libxxhash'),
  dependency('libzstd'),
  dependency('msgpack', 'msgpack-c'),
  dependency('openssl', version: '>=3.0'),
  dependency('threads'),
  dependency('yaml-0.1'),
  dependency('zlib'),
]
headers = include_directories('.')

# Lowest first. A folder includes only from the rows before its own, which .ci/check-structure enforces.
rows = [
  ['base'],
  ['key', 'protocol', 'stats'],
  ['item', 'sql', 'ttl', 'value'],
  ['http', 'plan', 'postgres', 'redis'],
  ['list'],
  ['session'],
  ['store'],
  ['source'],
  ['transfer'],
  ['compare'],
  ['bloom', 'gate'],
  ['request'],
  ['write'],
  ['follow'],
  ['report'],
  ['commands'],
]

# Each folder names its `sources`, and becomes a static library.
archives = []
foreach row : rows
  foreach folder : row
    subdir(folder)
    archives += static_library(folder, sources, dependencies: libraries, include_directories: headers)
  endforeach
endforeach
lib = declare_dependency(link_with: archives, dependencies: libraries, include_directories: headers)
