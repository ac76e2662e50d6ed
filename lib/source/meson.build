sources = files(
  'keyed.c',
  'list_spelling.c',
  'range_bounds.c',
  'row_bound.c',
  'rows.c',
  'sitemaps.c',
  'source.c',
  'statement.c',
  'value_command.c',
)

# The kinds of source. Each has a file that defines NAME_source. A tier gets the first that serves it.
kinds = ['copy', 'request', 'list', 'ranges', 'query']
kind_rows = []
foreach name : kinds
  sources += files(name + '.c')
  kind_rows += 'ROW(@0@_source)'.format(name)
endforeach
configure_file(output: 'kind_rows.h', configuration: {'SOURCE_KINDS(ROW)': ' '.join(kind_rows)})
