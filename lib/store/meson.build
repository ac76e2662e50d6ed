sources = files(
  'deleted_messages.c',
  'envelope.c',
  'hottest.c',
  'key_read.c',
  'key_reader.c',
  'keyspace_scan.c',
  'large.c',
  'store.c',
)
