/* One connection of the pool. The loop takes it through BEGIN, one statement and COMMIT. Commands
 * go out together, in one round trip, as far as none depends on an earlier one's answer. */
#pragma once

#include "base/number_map.h"
#include "base/text.h"
#include "postgres/postgres.h"

#include <libpq-fe.h>

enum pg_phase {
    PHASE_BEGIN,
    PHASE_SETTINGS,
    PHASE_REPLAY,
    PHASE_PREPARE,
    PHASE_DESCRIBE,
    PHASE_FORGET,
    PHASE_KEEP,
    PHASE_STATEMENT,
    PHASE_COMMIT,
    PHASE_DONE
};

struct pg_slot {
    PGconn *connection;          /* NULL after any failure */
    struct pg_query *query;      /* NULL when idle */
    enum pg_phase phase, unsent; /* the one that is being answered, and the first that waits */
    bool needs[PHASE_DONE];
    bool
        is_direct; /* the server's process is the one that took the connection, as no pooler's is */
    struct number_map kept; /* the `kept_as` of its named statements */
    double kept_since;
    bool copying, must_flush;
    bool has_unread;     /* libpq holds rows that a pause left there */
    bool took_large_row; /* libpq keeps the memory for it until the connection ends */
    double heard_at;
    struct shown position; /* empty once the server is known to have replayed it */
    double ask_again_at;   /* about that position; NEVER while a command is under way */
    const struct pg_settings *settings;
    struct slice *cells;
    struct watcher watcher;
};

/* How long either side waits for the other before it takes the link for dead. */
double pg_silence_limit(const struct pg_settings *settings);

void pg_slot_watch(struct pg_slot *slot, struct loop *loop, const struct pg_settings *settings);
/* Such a statement needs no transaction around it, so its settings must be the session's. */
static inline bool pg_slot_keeps(const struct pg_slot *slot, const struct pg_query *query) {
    return query->kept_as != 0 && slot->is_direct;
}
/* `settings` is the SELECT that makes them, after pg_backend_pid(). The statement waits until the
 * server has replayed `position`, unless that is empty. */
void pg_slot_start(struct pg_slot *slot, struct pg_query *query, const char *settings,
                   const char *position);
/* A query that was running ends as PG_FAILED. */
void pg_slot_close(struct pg_slot *slot, double give_up_at);
