/* Finds the values that differ on every read, because the query calls now(), random() or the like.
 */
#pragma once

#include "source/source.h"

/* `*has_calls` says whether any value has such a call. If so, it sets the source's
 * `changing_cells`: the columns that consist of such calls and of nothing from a table, and those
 * of write.may_differ. Call it before any row is read. */
bool repeatable_inspect(struct source *source, bool *has_calls, struct error *err);
bool repeatable_inspect_all(const struct sources *sources, struct error *err);
/* PostgreSQL gives the same snapshot again only if nothing was committed in between. */
bool repeatable_note_snapshot(struct source *source, struct buffer *snapshot, struct error *err);
