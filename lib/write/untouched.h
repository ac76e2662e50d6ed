/* Asks PostgreSQL which rows nobody has written since a baseline, which costs far less than
 * reading them. Such a row is the very one that the job read. */
#pragma once

#include "write/baseline.h"

/* Copies to `doubts` each entry of `journal` whose row is not known to be untouched. `*is_narrowed`
 * says whether those few can stand for the journal. */
bool untouched_sift(struct baseline *baseline, struct source *source, struct spool *journal,
                    struct spool *doubts, bool *is_narrowed, struct error *err);
