sources = files(
  'keyspace_scan.c',
  'large_collection.c',
  'store.c',
)
