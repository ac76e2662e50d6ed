/* Reads a few rows of a query tier that `can_stream` by a statement of their own, but only if
 * PostgreSQL's planner calls it cheap, and only for a moment. The handler may not wait. */
#pragma once

#include "source/source.h"

bool cheap_first_rows(struct source *source, size_t count, item_handler *handler, void *context,
                      bool *was_cheap, struct error *err);
/* Also for a tier with split_by. The handler may also get rows that are not those of `entries`.
 * `*is_complete` says that it got every row that they have. */
bool cheap_rows_of(struct source *source, struct spool *entries, item_handler *handler,
                   void *context, bool *is_complete, struct error *err);
