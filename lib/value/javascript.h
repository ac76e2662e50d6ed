/* What JavaScript makes of numbers and of JSON, so that JSON.stringify would give the same bytes.
 */
#pragma once

#include "value/datum.h"

/* The Number nearest to a decimal, with the spelling that JavaScript gives it. NaN and Infinity
 * keep theirs. `is_shortest` says that no shorter decimal under 2^53 has the same nearest Number.
 */
struct datum javascript_number(struct slice decimal, bool is_shortest, struct arena *arena);
/* Changes what json_read gave into what JSON.parse gives. */
void javascript_adopt(struct datum *json, struct arena *arena);
