/* What a key and its bytes say of themselves: which library wrote them, found by asking each
 * framework in turn, and any expiry inside the value, which holds whatever the TTL says. */
#pragma once

#include "value/codec.h"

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

/* Fills in all but the class, the types, `rows` and is_null_marker. */
struct recognition recognise_bytes(struct slice key, struct slice bytes, bool in_data_field,
                                   struct arena *arena);

/* Whether `key` is this cache's prefix and something more, which is then `own_key`. */
bool cache_names_key(const struct cache_rule *cache, struct slice key, struct slice *own_key);
bool cache_rule_equal(const struct cache_rule *a, const struct cache_rule *b);

/* Either may be NULL, for a setting that is left out. */
static inline bool setting_equal(const char *a, const char *b) {
    return a == NULL || b == NULL ? a == b : strcmp(a, b) == 0;
}

/* The Unix time in {"data": ..., "expireAt": TIME}, as logical_expiry and Keyv write it, if that is
 * between `now` and `end`; else NAN. */
double value_stamp(struct slice bytes, double now, double end, struct arena *arena);
/* Whether it has such a time, or is an entry of a framework that stores one. */
bool value_has_own_expiry(struct slice bytes, double now, double end);

/* Whether it is an instance of an ORM's model, or a list that begins with one. */
bool datum_is_model(const struct datum *datum);
/* If `key` holds the time of a value, gives the framework's rule for that, and puts the value's key
 * into `value_key`. Else NULL. */
const struct time_keys *time_keys_of(struct slice key, struct buffer *value_key);

/* What a framework's `recognise` is given. */
struct inquiry {
    enum framework_id framework; /* the one that is being asked */
    struct slice key, bytes;
    struct slice plain; /* the bytes without their compression */
    struct arena *arena;
    struct recognition *out;
};

/* The key up to `end`, as a setting. */
const char *inquiry_key_until(const struct inquiry *inquiry, const char *end);
/* Whether the framework, with this prefix and version, names the key and reads the value in this
 * format. Fills in `inquiry->out`. */
bool inquiry_reads_as(const struct inquiry *inquiry, struct cache_rule cache,
                      enum value_format format);
