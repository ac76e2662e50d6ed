/* A tier's `value` and `cache` sections: what a row becomes, and for which reader. */
#pragma once

#include "base/bytes.h"

/* The Redis types that a value can be stored as. */
enum stored_type {
    STORED_STRING,
    STORED_HASH,
    STORED_LIST,
    STORED_SET,
    STORED_ZSET,
    STORED_DATA_FIELD, /* ASP.NET's hash, whose field `data` holds what a string would */
};

/* Whether the value is one run of bytes, and not a collection's words. */
static inline bool stored_is_bytes(enum stored_type type) {
    return type == STORED_STRING || type == STORED_DATA_FIELD;
}

/* Redis's name for the type, and the commands that fill it and count what it holds. */
static inline const char *stored_type_name(enum stored_type type) {
    return (const char *[]){"string", "hash", "list", "set", "zset", "hash"}[type];
}

static inline const char *stored_add_command(enum stored_type type) {
    return (const char *[]){"SET", "HSET", "RPUSH", "SADD", "ZADD", "HSET"}[type];
}

static inline const char *stored_count_command(enum stored_type type) {
    return (const char *[]){"STRLEN", "HLEN", "LLEN", "SCARD", "ZCARD", "HLEN"}[type];
}

/* Takes a name as TYPE gives it. False, with `type` as it was, for one that no tier can have. */
static inline bool stored_type_named(struct slice name, enum stored_type *type) {
    for (enum stored_type known = STORED_STRING; known <= STORED_ZSET; known++) {
        if (slice_equal(name, slice_of(stored_type_name(known)))) {
            *type = known;
            return true;
        }
    }
    return false;
}

/* Each of these enums is in the order of its field's choices in the tables of plan/. */
enum value_format {
    FORMAT_JSON,
    FORMAT_COLUMN,
    FORMAT_HASH,
    FORMAT_LIST,
    FORMAT_SET,
    FORMAT_ZSET,
    FORMAT_PICKLE,
    FORMAT_MARSHAL,
    FORMAT_PHP,
    FORMAT_MSGPACK,
    FORMAT_JAVA,
    FORMAT_COUNT
};

enum driver_id {
    DRIVER_POSTGRES,
    DRIVER_PSYCOPG,
    DRIVER_RUBY_PG,
    DRIVER_PDO,
    DRIVER_JDBC,
    DRIVER_NODE_PG,
    DRIVER_PGX,
    DRIVER_NPGSQL,
    DRIVER_COUNT
};

/* A position in `frameworks`, whose rows are listed in meson.build. */
enum framework_id { NO_FRAMEWORK, LAST_POSSIBLE_FRAMEWORK = 255 };

enum naming { NAMES_AS_IS, NAMES_CAMEL_CASE, NAMES_PASCAL_CASE, NAMES_SYMBOLS };
enum row_count { ROWS_ONE, ROWS_MANY };
enum compression { COMPRESS_NONE, COMPRESS_ZLIB, COMPRESS_GZIP, COMPRESS_ZSTD, COMPRESS_LZ4 };

/* The plan's words for each; they end with NULL. */
extern const char *const format_names[];
extern const char *const driver_names[];
extern const char *const framework_names[];
extern const char *const naming_names[];
extern const char *const compression_names[];

/* For sets of the enums above. */
#define ONE_OF(member) (1U << (member))

struct names {
    const char **at; /* ends with NULL */
    size_t count;
};

/* Adds to a list that began as zero and has only ever grown by this call. NULL adds nothing. */
static inline void names_add(struct names *names, const char *name, struct arena *arena) {
    if (name == NULL)
        return;
    if (powerof2(names->count + 1)) {
        const char **at = arena_allocate(arena, 2 * (names->count + 1), sizeof *at);
        names->at = names->count > 0 ? memcpy(at, names->at, names->count * sizeof *at) : at;
    }
    names->at[names->count++] = name;
}

#define names_printf(names, arena, ...) names_add(names, arena_printf(arena, __VA_ARGS__), arena)

/* With `between` them. It is empty if there are none. */
static inline const char *names_joined(const struct names *names, const char *between,
                                       struct arena *arena) {
    struct buffer text = {0};
    for (size_t i = 0; i < names->count; i++)
        buffer_printf(&text, "%s%s", i > 0 ? between : "", names->at[i]);
    return buffer_move(&text, arena).data;
}

static inline bool names_have(const struct names *names, const char *name) {
    for (size_t i = 0; i < names->count; i++)
        if (strcmp(names->at[i], name) == 0)
            return true;
    return false;
}

struct cache_rule {
    enum framework_id framework;
    const char *prefix, *version; /* NULL leaves the framework's default */
};

struct value_rule {
    enum value_format format;
    struct names columns;
    const char *column, *field, *member, *score;
    enum naming names;
    enum driver_id types;
    enum row_count rows;
    const char *class_name;
    enum compression compress;
    struct names command;
    /* These follow from the rest of the tier. */
    enum stored_type type;
    struct cache_rule cache;
};

/* Whether the rows of one key make one value together. */
static inline bool value_takes_many_rows(const struct value_rule *rule) {
    return rule->member != NULL || rule->field != NULL || rule->rows == ROWS_MANY;
}
