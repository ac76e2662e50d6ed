/* What goes around a value once its TTL is chosen: logical_expiry's
 * {"data": VALUE, "expires": STAMP}, or the framework's own stamp. */
#pragma once

#include "item/item.h"
#include "plan/plan.h"
#include "value/codec.h"

/* Whether the application goes by a stamp inside the value, whatever the key's TTL says. */
static inline bool envelope_has_stamp(const struct tier *tier) {
    return tier->logical_expiry.enabled || frameworks[tier->cache.framework]->stamp != NULL;
}

/* The bytes to store: the missing marker, the value in its envelope, or the bare value. */
struct slice envelope_wrap(const struct tier *tier, const struct item *item,
                           const struct expiry *expiry, struct buffer *scratch);
/* The value that envelope_wrap was given; its data is NULL if the envelope is missing. */
struct slice envelope_unwrap(const struct tier *tier, struct slice stored, struct buffer *scratch);
bool envelope_is_marker(const struct tier *tier, struct slice stored, struct buffer *scratch);
/* The expiry stamp as Unix seconds, NEVER or NAN. It also reads the application's own envelopes. */
double envelope_stamp(const struct tier *tier, struct slice stored);
