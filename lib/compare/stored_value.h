/* A value as the application reads it, whether Redis holds it or the plan makes it, and what it
 * says of the library that wrote it. */
#pragma once

#include "item/item.h"
#include "plan/plan.h"
#include "redis/reply.h"
#include "value/datum.h"
#include "value/recognition.h"

/* Whether an application would cache this to say that there is no row: a null, false, an empty
 * string, or a sentinel such as __NULL__. */
bool datum_is_null_marker(const struct datum *datum);

/* Whether a key or a cell spells this part of a value in the same way. */
bool datum_is_spelled(const struct datum *datum, struct slice text);
/* The value if it is no list, else its first item; NULL for an empty list. */
const struct datum *datum_first_row(const struct datum *value);

/* A key as Redis holds it. Set `bytes` for a string, and `words` for a collection. */
struct stored_value {
    struct slice key;
    enum stored_type type; /* ASP.NET's is a STORED_HASH, or STORED_DATA_FIELD with `bytes` */
    struct slice bytes;
    /* A hash's fields and values, a list's or set's members, or a zset's scores and members. */
    struct slice *words;
    size_t word_count;
};

/* Anything is recognised, at worst as format `column`. It points into `stored` and `arena`. */
struct recognition recognised(const struct stored_value *stored, struct arena *arena);

/* A string's bytes, or the `data` of ASP.NET's hash. For any other collection its data is NULL. */
struct slice stored_bytes(const struct stored_value *stored);

/* These two point into their input and `arena`. An item's value has no envelope yet. */
struct stored_value stored_value_of_item(const struct tier *tier, const struct item *item,
                                         struct arena *arena);
struct stored_value stored_value_of_reply(enum stored_type type, struct slice key,
                                          const reply *answer, struct arena *arena);
/* Sets the bytes or words of `stored` to a copy of the reply's. */
void stored_value_copy_reply(struct stored_value *stored, const reply *answer, struct arena *arena);

/* Whether it is the marker of the tier's `missing`. */
bool stored_is_marker(const struct tier *tier, const struct stored_value *held);

/* The same, or any other value that tells the application that the key has no row. */
bool stored_says_no_row(const struct tier *tier, const struct stored_value *held,
                        struct arena *arena);

/* Reads it by the tier's settings, or recognises what a value.command makes. False if the bytes are
 * not of that format. Only `is_wrapped` ones are taken out of the envelope of logical_expiry, which
 * must then be there. */
bool tier_value_read(const struct tier *tier, const struct stored_value *stored, bool is_wrapped,
                     struct arena *arena, struct recognition *out);

/* As digest_value gives for what wrote it. */
uint64_t stored_digest(const struct stored_value *stored);
