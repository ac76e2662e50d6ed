#include "value/rule.h"

#include <ctype.h>

struct slice naming_apply(enum naming naming, const char *column, struct arena *arena) {
    if (naming != NAMES_CAMEL_CASE && naming != NAMES_PASCAL_CASE)
        return slice_of(column);
    char *name = arena_allocate(arena, strlen(column) + 1, 1);
    size_t length = 0;
    bool has_word = false, begins_word = false;
    for (const char *at = column; *at != '\0'; at++) {
        if (*at == '_' && has_word && at[strspn(at, "_")] != '\0') {
            begins_word = true;
            continue;
        }
        const int letter = (unsigned char)*at;
        if (!has_word)
            name[length++] =
                (char)(naming == NAMES_PASCAL_CASE ? toupper(letter) : tolower(letter));
        else
            name[length++] = (char)(begins_word ? toupper(letter) : letter);
        has_word |= *at != '_';
        begins_word = false;
    }
    return (struct slice){name, length};
}

const char *const format_names[] = {"json",   "column",  "hash", "list",    "set",  "zset",
                                    "pickle", "marshal", "php",  "msgpack", "java", NULL};
const char *const driver_names[] = {"postgres", "psycopg", "ruby-pg", "pdo", "jdbc",
                                    "node-pg",  "pgx",     "npgsql",  NULL};
const char *const naming_names[] = {"as_is", "camelCase", "PascalCase", "symbols", NULL};
const char *const compression_names[] = {"none", "zlib", "gzip", "zstd", "lz4", NULL};
