/* A tier's values as its application reads them: those that the plan makes, and those in Redis. */
#pragma once

#include "infer/recognise.h"
#include "item/item.h"
#include "plan/plan.h"
#include "redis/reply.h"

/* These two point into their input and `arena`. An item's value has no envelope yet. */
struct stored_value stored_value_of_item(const struct tier *tier, const struct item *item,
                                         struct arena *arena);
struct stored_value stored_value_of_reply(enum stored_type type, struct slice key,
                                          const reply *answer, struct arena *arena);
/* Sets the bytes or words of `stored` to a copy of the reply's. */
void stored_value_copy_reply(struct stored_value *stored, const reply *answer, struct arena *arena);

/* Whether it is the marker of the tier's `missing`. */
bool stored_is_marker(const struct tier *tier, const struct stored_value *held);

struct tier_value {
    struct datum datum;
    /* The tier's own, or those that were recognised in what a value.command makes. */
    enum framework_id framework;
    enum value_format format;
};

/* False if the bytes are not of the tier's format. Only `is_wrapped` ones are taken out of the
 * envelope of logical_expiry, which must then be there. */
bool tier_value_read(const struct tier *tier, const struct stored_value *stored, bool is_wrapped,
                     struct arena *arena, struct tier_value *out);
/* Where a column or a hash's field is the text of a JSON object or array, puts that in its place,
 * since writers differ in its spacing and order. */
void tier_value_parse_documents(struct tier_value *value, struct arena *arena);
