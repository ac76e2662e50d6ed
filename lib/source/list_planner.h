/* A list's lookup with its array hidden from PostgreSQL's planner. The planner weighs each entry
 * that it can see, which is about a tenth of the server's work for a plain lookup by key. */
#pragma once

#include "source/source.h"

/* Replaces `source->sql` with its hidden form, if that is planned as one index scan, and as the
 * same one that a batch with `params` gets. Anything else, such as a join or a partitioned table,
 * may need the entries for a good plan, and is left alone. */
bool hide_array_from_planner(struct source *source, const char *const *params, struct error *err);
