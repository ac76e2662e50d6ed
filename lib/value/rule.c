#include "value/rule.h"

const char *const format_names[] = {"json",   "column",  "hash", "list",    "set",  "zset",
                                    "pickle", "marshal", "php",  "msgpack", "java", NULL};
const char *const driver_names[] = {"postgres", "psycopg", "ruby-pg", "pdo", "jdbc",
                                    "node-pg",  "pgx",     "npgsql",  NULL};
const char *const naming_names[] = {"as_is", "camelCase", "PascalCase", "symbols", NULL};
const char *const compression_names[] = {"none", "zlib", "gzip", "zstd", "lz4", NULL};
