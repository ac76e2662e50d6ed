/* The Ruby classes that stand for a plain value: BigDecimal, and those of dates and times. */
#pragma once

#include "value/decoder.h"

/* Reads Marshal's packed number, which a Time's own bytes hold too. */
bool marshal_take_long(struct decoder *decoder, int64_t *number);
/* Replaces `object`, a map with a class, by the value that it stands for. An object of any other
 * class, or with unexpected contents, stays as it is. */
void marshal_simplify(struct datum *object, struct arena *arena);
