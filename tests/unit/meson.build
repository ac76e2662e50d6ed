# FOLDER/NAME.c is a program that tests lib/FOLDER.
subjects = [
  'base/key_set',
  'base/number_map',
  'base/pacer',
  'base/spool',
  'base/text',
  'base/units',
  'gate/coverage',
  'gate/headroom',
  'gate/verdict',
  'key/clashes',
  'key/name',
  'key/patterns',
  'key/shard',
  'key/template',
  'plan/key_list',
  'plan/plan',
  'postgres/decode',
  'protocol/info',
  'protocol/url',
  'redis/queue',
  'redis/reply',
  'report/render',
  'sql/lexer',
  'stats/histogram',
  'transfer/accounts',
  'transfer/judges',
  'ttl/calendar',
  'ttl/expired',
  'ttl/schedule',
  'value/columns',
  'value/digest',
  'value/encoder',
  'value/java',
  'value/json',
  'value/json_format',
  'value/marshal',
  'value/msgpack',
  'value/php',
  'value/pickle',
  'write/due',
]

foreach subject : subjects
  folder_and_name = subject.split('/')
  program = executable('test-' + '-'.join(folder_and_name), subject + '.c', dependencies: [lib, cmocka])
  test(folder_and_name[1], program, suite: folder_and_name[0], timeout: 120)
endforeach
