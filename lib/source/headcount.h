/* Has PostgreSQL count a query tier's rows, and bound their size, so that writing can begin before
 * the last row is read. Only for a query source that `can_stream`. */
#pragma once

#include "source/source.h"

/* `*rows` is the planner's guess if the query is a plain scan, and else 0. Counting any other query
 * could cost as much as running it again. */
bool headcount_guess(struct source *source, double *rows, struct error *err);
/* Starts the tier's query and the count side by side. Sets the source's `headcount`, unless the
 * count fails or the query ends first. */
bool headcount_take(struct source *source, bool with_bytes, struct error *err);
