/* Tells why a tier's values differed on two reads: busy rows, or a query that holds now(). */
#pragma once

#include "source/source.h"

/* Replaces `snapshot` with the state of the database's transactions. Call it before the reads. */
bool repeatable_note_snapshot(struct source *source, struct buffer *snapshot, struct error *err);
/* The query is not repeatable if no transaction has ended since `snapshot`, or if it puts the clock
 * or chance into its columns. */
bool repeatable_judge(struct source *source, struct slice snapshot, bool *is_repeatable,
                      struct error *err);
