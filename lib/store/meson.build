sources = files(
  'envelope.c',
  'hottest.c',
  'key_read.c',
  'key_reader.c',
  'keyspace_scan.c',
  'large_collection.c',
  'store.c',
  'stream_read.c',
  'stream_write.c',
)
