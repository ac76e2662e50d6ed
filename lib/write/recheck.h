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
    uint64_t count;       /* of those */
    double due_at;        /* by clock_now */
    double fixed_cost;    /* the seconds of a recheck that more keys would not lengthen */
    struct baseline baseline;
    struct probing probing;
    /* How a query tier's rows are read again. A lookup takes an index that finds them by key. */
    enum { REREAD_UNDECIDED, REREAD_BY_LOOKUP, REREAD_WHOLE } way;
    struct sources keyed;
    bool has_changing_calls;
    enum churn churn;
};

/* Call it before any row is read. */
bool recheck_open(struct recheck *recheck, struct source *source, const struct standby *standby,
                  struct error *err);
/* Notes a key, and a fingerprint of what is about to be written under it. The writes of the keys
 * that were noted before must all have been queued. */
bool recheck_note(struct recheck *recheck, struct source *source, const struct item *item,
                  struct error *err);
/* A stale value is served until its recheck, and a stop costs every key that has not had one. So a
 * recheck is due often, unless that would take much of the job's time. */
bool recheck_is_due(const struct recheck *recheck, const struct redis *redis);

/* Reads the journal's rows again, and hands on each key whose row has changed or vanished. Every
 * write in the journal must have been acknowledged. `is_last` says that the source has given all
 * its rows, or all of a range. It never lowers `churn`. */
bool recheck_run(struct recheck *recheck, struct standby *standby, struct source *source,
                 bool is_last, item_handler *on_stale, void *context, struct error *err);
/* Empties the journal, once the removal of its stale keys has been acknowledged. */
void recheck_clear(struct recheck *recheck, struct postgres *pg);
/* For a job that has stopped: hands on each key that may be stale, without asking PostgreSQL. */
bool recheck_give_up(struct recheck *recheck, item_handler *on_stale, void *context,
                     struct error *err);
void recheck_free(struct recheck *recheck, struct postgres *pg);
