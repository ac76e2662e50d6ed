/* The Redis types that a value can be stored as. */
#pragma once

enum stored_type { STORED_STRING, STORED_HASH, STORED_LIST, STORED_SET, STORED_ZSET };

/* Redis's name for the type, and the commands that fill it and count what it holds. */
static inline const char *stored_type_name(enum stored_type type) {
    return (const char *[]){"string", "hash", "list", "set", "zset"}[type];
}

static inline const char *stored_add_command(enum stored_type type) {
    return (const char *[]){"SET", "HSET", "RPUSH", "SADD", "ZADD"}[type];
}

static inline const char *stored_count_command(enum stored_type type) {
    return (const char *[]){"STRLEN", "HLEN", "LLEN", "SCARD", "ZCARD"}[type];
}
