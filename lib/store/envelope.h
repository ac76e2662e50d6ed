/* What goes around a value once its TTL is chosen: {"data": VALUE, "expires": STAMP}. */
#pragma once

#include "item/item.h"
#include "plan/plan.h"

/* The bytes to store: the missing marker, the value in its envelope, or the bare value. */
struct slice envelope_wrap(const struct tier *tier, const struct item *item,
                           const struct expiry *expiry, struct buffer *scratch);
/* The value inside an envelope that envelope_wrap made; its data is NULL for anything else. */
struct slice envelope_unwrap(const struct tier *tier, struct slice stored, struct buffer *scratch);
/* The expiry stamp as Unix seconds, or NAN. It also reads the application's own envelopes. */
double envelope_stamp(const struct tier *tier, struct slice stored);
