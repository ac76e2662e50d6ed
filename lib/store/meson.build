sources = files(
  'envelope.c',
  'keyspace_scan.c',
  'large_collection.c',
  'store.c',
)
