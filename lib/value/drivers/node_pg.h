/* What JavaScript makes of numbers and of JSON, so that JSON.stringify would give the same bytes.
 */
#pragma once

#include "value/datum.h"

/* Changes what json_read gave into what JSON.parse gives. */
void javascript_adopt(struct datum *json, struct arena *arena);
