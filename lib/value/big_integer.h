/* Integers of any length, between their digits and the bytes of their absolute value. Either way
 * takes time by the square of the length, so the caller bounds that. */
#pragma once

#include "value/datum.h"

enum byte_order { LOWEST_BYTE_FIRST, HIGHEST_BYTE_FIRST };

struct datum big_integer_from(struct slice magnitude, enum byte_order order, bool is_negative,
                              struct arena *arena);
/* Adds the fewest bytes that hold it. All that is not a digit is passed over. */
void big_integer_add_magnitude(struct buffer *out, struct slice number, enum byte_order order);
/* In two's complement, with the lowest byte first. */
void big_integer_negate(char *bytes, size_t length);
