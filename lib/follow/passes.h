/* Decides when whole tiers are read: for keys that are due, for a change that cannot be traced to
 * its keys, and every follow.reread for a tier whose inputs send no changes. */
#pragma once

#include "follow/side_pass.h"

/* What reading one tier or filter again has come to. */
struct reread_counts {
    uint64_t count, written, removed;
    double seconds;
    struct reread_cause {
        struct shown what;  /* a table, a function, "the time" or "a migration" */
        struct shown watch; /* that would avoid it, or empty */
    } cause;                /* of the latest */
};

struct reread {
    struct reread_counts counts;
    /* By clock_now, or 0: the oldest change that waits for a read, and that the running one covers.
     */
    double owed_since, running_since;
    double period; /* NEVER if all that it depends on sends changes */
    double last_start, rests_until;
    struct reread_cause cause, periodic_cause;
    bool can_recur;
};

/* It must not move once it is open. */
struct passes {
    struct session *session;
    struct good_lists good_lists;
    struct side_pass rows, requests;
    struct reread *rereads; /* by target */
    size_t count, leader;   /* the target that the running read is for */
    double due_at, requests_at;
    double filters_at, filters_pause; /* of the pass that builds absent filters */
    bool is_for_filters;              /* the running pass is that one */
    struct key_set explained;         /* the causes that the log has named, by target */
    uint64_t refreshed;               /* keys that were absent or due */
};

/* From here on, a list that has a fault is replaced by the last good one. */
void passes_open(struct passes *passes, struct session *session);
void passes_close(struct passes *passes);

/* The change must be visible. `cause` is as in a MARK_WHOLE. */
void passes_owe(struct passes *passes, size_t target, struct slice cause);
/* Has absent filters built, ever more seldom while that does not help. */
void passes_note_filters(struct passes *passes, bool lacks_any);
/* Takes in the passes that have ended, and starts those whose time has come. Call it between
 * batches of changes, at passes_due and after any wait. It fails if a query has. */
bool passes_tend(struct passes *passes, struct apply *apply, struct error *err);
double passes_due(const struct passes *passes);
/* Stops the pass over rows. What it was to do is owed again. */
void passes_halt(struct passes *passes);
/* The whole plan has been compared, which did their work, but for the session's idle tiers. */
void passes_restart(struct passes *passes);
/* By clock_now, the oldest change that waits for a read, or 0. */
double passes_owed_since(const struct passes *passes);
