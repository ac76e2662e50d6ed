/* Closes the race with an application that updates a row and deletes its key between our read and
 * our write. Once Redis has acknowledged a write, either a second read sees the update, or the
 * application's delete comes after the write. */
#pragma once

#include "write/baseline.h"

/* Notes a key, and a fingerprint of what is about to be written under it. */
bool recheck_note(struct spool *journal, const struct tier *tier, const struct item *item,
                  struct error *err);

/* Why a tier's values keep changing, from the mildest cause to the worst. */
enum churn {
    CHURN_NONE,
    CHURN_OF_ROWS,  /* every value differed on each of three reads, as the rows are busy */
    CHURN_OF_QUERY, /* the same, but because of now() or the like */
};

/* Reads the journal's rows again, and hands on each key whose row has changed or vanished. Every
 * write in the journal must have been acknowledged. It never lowers `*churn`. */
bool recheck_run(struct standby *standby, struct baseline *baseline, struct source *source,
                 struct spool *journal, item_handler *on_stale, void *context, enum churn *churn,
                 struct error *err);
