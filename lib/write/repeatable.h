/* Finds the values that differ on every read, because the query calls now(), random() or the like.
 */
#pragma once

#include "source/source.h"

/* Sets the source's `changing_cells`, for the columns that consist of such calls and of nothing
 * from a table. `*has_calls` says whether any value has such a call. Call it before any row is
 * read. */
bool repeatable_inspect(struct source *source, bool *has_calls, struct error *err);
/* PostgreSQL gives the same snapshot again only if nothing was committed in between. */
bool repeatable_note_snapshot(struct source *source, struct buffer *snapshot, struct error *err);
