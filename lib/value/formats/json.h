/* JSON to and from a datum. Jansson will not do here: it rounds numbers to doubles, and refuses
 * integers over 64 bits, both of which rows hold. */
#pragma once

#include "value/datum.h"

/* With no spaces. A map's class is left out, and bytes are spelled as Node spells a Buffer. Fails
 * for any other kind that JSON has no type for. */
bool json_write(const struct datum *datum, struct buffer *out, struct error *why);
/* A list or a map, for a framework that has its own way with what is inside. */
bool json_write_items(const struct datum *datum, datum_writer *write_item, struct buffer *out,
                      struct error *why);
/* A number with a point or an exponent is a float that keeps its spelling. */
struct datum json_read(struct decoder *in);
