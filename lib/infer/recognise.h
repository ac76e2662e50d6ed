/* What a key and its stored value say of the library that wrote them. */
#pragma once

#include "infer/datum_traits.h"
#include "value/rule.h"

/* A key as Redis holds it. Set `bytes` for a string, and `words` for a collection. */
struct stored_value {
    struct slice key;
    enum stored_type type; /* ASP.NET's is a STORED_HASH, or STORED_DATA_FIELD with `bytes` */
    struct slice bytes;
    /* A hash's fields and values, a list's or set's members, or a zset's members and scores. */
    const struct slice *words;
    size_t word_count;
};

struct recognition {
    /* Has `cache`, `format`, `type`, `compress`, `class_name` and the default `types`. `rows` is
     * ROWS_MANY for a list, and the class is then that of its items. */
    struct value_rule rule;
    struct slice own_key; /* the end of the key: what the application's code spells */
    /* A hash is a map of texts, a zset a map from member to score, and a list or set a list. */
    struct datum datum;
    bool is_opaque;      /* binary, and of no known format: `column`, with the bytes as datum */
    bool is_null_marker; /* it says that there is no such row */
};

/* Anything is recognised, at worst as format `column`. `out` points into `stored` and `arena`. */
void recognise(const struct stored_value *stored, struct arena *arena, struct recognition *out);

/* A string's bytes, or the `data` of ASP.NET's hash. For any other collection its data is NULL. */
struct slice stored_bytes(const struct stored_value *stored);
/* Whether `key` is this cache's prefix and something more, which is then `own_key`. */
bool cache_names_key(const struct cache_rule *cache, struct slice key, struct slice *own_key);
bool cache_rule_equal(const struct cache_rule *a, const struct cache_rule *b);

/* Laravel's Cache::flexible keeps a value's time under the same key, with this after the prefix. */
#define FLEXIBLE_CREATED "illuminate:cache:flexible:created:"
/* For such a key, puts the value's key into `out` and returns the prefix's length; else SIZE_MAX.
 */
size_t flexible_value_key(struct slice key, struct buffer *out);

/* Either may be NULL, for a setting that is left out. */
static inline bool setting_equal(const char *a, const char *b) {
    return a == NULL || b == NULL ? a == b : strcmp(a, b) == 0;
}
