/* The Redis types that a value can be stored as. */
#pragma once

#include <stdbool.h>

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
