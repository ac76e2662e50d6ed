/* One connection's way through BEGIN, a statement and COMMIT, driven by the loop. */
#pragma once

#include "postgres/postgres.h"

#include <libpq-fe.h>

enum pg_phase { PHASE_BEGIN, PHASE_PREPARE, PHASE_STATEMENT, PHASE_COMMIT };

struct pg_slot {
    PGconn *connection;     /* NULL after any failure */
    struct pg_query *query; /* NULL when idle */
    enum pg_phase phase;
    bool copying, must_flush;
    bool has_unread;     /* libpq holds rows that a pause left there */
    bool took_large_row; /* libpq keeps the memory for it until the connection ends */
    double heard_at, statement_timeout;
    struct slice *cells;
    struct watcher watcher;
};

void pg_slot_watch(struct pg_slot *slot, struct loop *loop, double statement_timeout);
void pg_slot_start(struct pg_slot *slot, struct pg_query *query, const char *begin);
/* A query that was running ends as PG_FAILED. */
void pg_slot_close(struct pg_slot *slot, double give_up_at);
