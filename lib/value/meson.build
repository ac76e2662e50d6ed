sources = files(
  'big_integer.c',
  'civil_time.c',
  'codec.c',
  'columns.c',
  'compress.c',
  'datum.c',
  'decoder.c',
  'difference.c',
  'digest.c',
  'driver.c',
  'driver_choice.c',
  'drivers/cells.c',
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
  'formats/jackson_read.c',
  'formats/jackson_write.c',
  'formats/java_objects.c',
  'formats/java_read.c',
  'formats/java_text.c',
  'formats/java_write.c',
  'formats/json.c',
  'formats/marshal_classes.c',
  'formats/marshal_read.c',
  'formats/marshal_write.c',
  'formats/msgpack_read.c',
  'formats/msgpack_write.c',
  'formats/php_igbinary.c',
  'formats/php_read.c',
  'formats/php_syntax.c',
  'formats/php_values.c',
  'formats/php_write.c',
  'formats/pickle_objects.c',
  'formats/pickle_read.c',
  'formats/pickle_write.c',
  'javascript.c',
  'json.c',
  'json_member.c',
  'naming.c',
  'raw_cells.c',
  'recognition.c',
  'rule.c',
  's2.c',
  'spelling.c',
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
