/* Hides a lookup's array from PostgreSQL's planner. The planner makes an estimate for each entry
 * that it can see, which is about a tenth of the server's work for a plain lookup by key. */
#pragma once

#include "source/source.h"

/* Replaces `source->sql` with a form that hides the array, if both forms get the same single index
 * scan. A join or a partitioned table may need the entries for a good plan, and is left alone. */
bool hide_array_from_planner(struct source *source, const char *const *params, struct error *err);
