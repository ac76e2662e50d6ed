/* JSON to and from a datum. Jansson will not do here: it rounds numbers to doubles, and refuses
 * integers over 64 bits, both of which rows hold. */
#pragma once

#include "base/error.h"
#include "value/decoder.h"

/* With no spaces. A map's class is left out. Fails for a kind that JSON has no type for. */
bool json_write(const struct datum *datum, struct buffer *out, struct error *why);
/* A number with a point or an exponent is a float that keeps its spelling. */
bool json_read(struct decoder *decoder, struct datum *out);
