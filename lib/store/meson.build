sources = files(
  'envelope.c',
  'key_reader.c',
  'keyspace_scan.c',
  'store.c',
)
