sources = files(
  'apply.c',
  'batch.c',
  'links.c',
  'listed.c',
  'origins.c',
  'publication.c',
  'query_reads.c',
  'setup.c',
  'watch.c',
  'watch_query.c',
)
