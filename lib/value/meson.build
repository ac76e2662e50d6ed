sources = files(
  'civil_time.c',
  'codec.c',
  'columns.c',
  'compress.c',
  'datum.c',
  'difference.c',
  'digest.c',
  'driver.c',
  'drivers/jdbc.c',
  'drivers/node_pg.c',
  'drivers/npgsql.c',
  'drivers/pdo.c',
  'drivers/pgx.c',
  'drivers/postgres.c',
  'drivers/psycopg.c',
  'drivers/ruby_pg.c',
  'encoder.c',
  'footprint.c',
  'formats/java.c',
  'formats/java_read.c',
  'formats/marshal_read.c',
  'formats/marshal.c',
  'formats/msgpack.c',
  'formats/php.c',
  'formats/php_igbinary.c',
  'formats/pickle.c',
  'formats/pickle_read.c',
  'json.c',
  'number.c',
  'recognition.c',
)

# The choices of `cache`. Each has a file in frameworks/ that defines NAME_framework.
# The order is part of what `compare` records of a run, so add at the end.
frameworks = [
  'django',
  'flask',
  'rails',
  'laravel',
  'symfony',
  'spring',
  'keyv',
  'go-redis-cache',
  'aspnet',
]
framework_rows = []
foreach name : frameworks
  stem = name.underscorify()
  sources += files('frameworks' / stem + '.c')
  framework_rows += 'ROW(FRAMEWORK_@0@, @1@_framework, "@2@")'.format(stem.to_upper(), stem, name)
endforeach
configure_file(output: 'framework_rows.h', configuration: {'FRAMEWORK_ROWS(ROW)': ' '.join(framework_rows)})
