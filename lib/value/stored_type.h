/* The Redis types that a value can be stored as. */
#pragma once

#include "base/bytes.h"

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
