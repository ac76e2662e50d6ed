libraries = [
  cc.find_library('m'),
  cc.find_library('csv'),
  dependency('expat'),
  dependency('hiredis', version: '>=0.14', include_type: 'system'),
  dependency('jansson', version: '>=2.13'),
  dependency('libcurl', version: '>=7.84'),
  dependency('liblz4'),
  dependency('libmicrohttpd', version: '>=0.9.73'),
  dependency('libpq', version: '>=14', include_type: 'system'),
  dependency('libxxhash'),
  dependency('libzstd'),
  dependency('msgpack', 'msgpack-c'),
  dependency('openssl', version: '>=3.0'),
  dependency('threads'),
  dependency('yaml-0.1'),
  dependency('zlib'),
]
headers = include_directories('.')

# NAME.lua becomes NAME.lua.h, in which each script is a string with no comments and no indentation.
# A script begins at "-- script: MACRO", or else is NAME_SCRIPT. "-- include: MACRO" stands for another.
fs = import('fs')
foreach file : ['../plans/bloom.lua', 'bloom/filter.lua', 'redis/lease.lua', 'store/expiry.lua', 'store/write.lua']
  scripts = {}
  macro = fs.stem(file).to_upper() + '_SCRIPT'
  foreach indented : fs.read(file).split('\n')
    line = indented.strip()
    if line.startswith('-- script: ')
      macro = line.split()[2]
    elif line.startswith('-- include: ')
      scripts += {macro: scripts.get(macro, '') + ' ' + line.split()[2]}
    elif line != '' and not line.startswith('--')
      scripts += {macro: scripts.get(macro, '') + ' "@0@\\n"'.format(line.replace('\\', '\\\\').replace('"', '\\"'))}
    endif
  endforeach
  configure_file(output: fs.name(file) + '.h', configuration: scripts)
endforeach

# Lowest first. A folder includes only from the rows before its own, which .ci/check-structure enforces.
rows = [
  ['base'],
  ['key', 'protocol'],
  ['item', 'ttl', 'value'],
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
