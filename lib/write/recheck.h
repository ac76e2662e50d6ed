/* Closes the race with an application that updates a row and deletes its key between our read and
 * our write. Once Redis has acknowledged a write, either a second read sees the update, or the
 * application's delete comes after the write. */
#pragma once

#include "write/untouched.h"

/* Why a tier's values keep changing, from the mildest cause to the worst. */
enum churn {
    CHURN_NONE,
    CHURN_OF_ROWS,  /* every value differed on each of three reads, as the rows are busy */
    CHURN_OF_QUERY, /* the same, but because of now() or the like */
};

/* Of one tier. Zero is ready for use, and reads every row again. */
struct recheck {
    struct spool journal; /* the keys that have yet to be checked */
    struct baseline baseline;
    struct sifting sifting;
    enum churn churn;
};

/* Notes a key, and a fingerprint of what is about to be written under it. The writes of the keys
 * that were noted before must all have been queued. */
bool recheck_note(struct recheck *recheck, struct source *source, const struct item *item,
                  struct error *err);
/* Reads the journal's rows again, and hands on each key whose row has changed or vanished. Every
 * write in the journal must have been acknowledged. It never lowers `churn`. */
bool recheck_run(struct recheck *recheck, struct standby *standby, struct source *source,
                 item_handler *on_stale, void *context, struct error *err);
void recheck_free(struct recheck *recheck, struct postgres *pg);
