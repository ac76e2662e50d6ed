/* What a key and its stored value say of the library that wrote them. */
#pragma once

#include "infer/datum_traits.h"
#include "value/recognition.h"

/* A key as Redis holds it. Set `bytes` for a string, and `words` for a collection. */
struct stored_value {
    struct slice key;
    enum stored_type type; /* ASP.NET's is a STORED_HASH, or STORED_DATA_FIELD with `bytes` */
    struct slice bytes;
    /* A hash's fields and values, a list's or set's members, or a zset's members and scores. */
    const struct slice *words;
    size_t word_count;
};

/* Anything is recognised, at worst as format `column`. `out` points into `stored` and `arena`. */
void recognise(const struct stored_value *stored, struct arena *arena, struct recognition *out);

/* A string's bytes, or the `data` of ASP.NET's hash. For any other collection its data is NULL. */
struct slice stored_bytes(const struct stored_value *stored);

/* Laravel's Cache::flexible keeps a value's time under the same key, with this after the prefix. */
#define FLEXIBLE_CREATED "illuminate:cache:flexible:created:"
/* For such a key, puts the value's key into `out` and returns the prefix's length; else SIZE_MAX.
 */
size_t flexible_value_key(struct slice key, struct buffer *out);
