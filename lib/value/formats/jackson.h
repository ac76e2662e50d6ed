/* JSON with Jackson's default typing: an object has its class under "@class", and other values
 * whose class the reader cannot tell are wrapped, as in ["java.lang.Long", 7]. */
#pragma once

#include "base/error.h"
#include "value/datum.h"

/* Like Jackson, it keeps a timestamp to the millisecond and a time of day to the second. */
bool jackson_write(const struct datum *datum, struct buffer *out, struct error *why);
/* Fails for JSON that lacks the classes. */
struct datum jackson_read(struct decoder *in);
