/* A connection to PostgreSQL's replication process, and the commands that come before the stream.
 */
#pragma once

#include "base/text.h"
#include "postgres/postgres.h"

#include <libpq-fe.h>

struct walsender {
    const struct pg_settings *settings;
    struct loop *loop;
    PGconn *connection;
    PGresult *result;     /* of the last command */
    struct shown history; /* the cluster and its timeline; a failover changes it */
    uint64_t position;    /* the end of the WAL at the time of connecting */
    /* The last failure may pass if a stream was running before: its slot or its process is not
     * yet released, or a failover is under way. */
    bool may_pass;
};

/* Set `settings` and `loop` first. Call walsender_close after a failure too. */
bool walsender_connect(struct walsender *sender, struct error *err);
void walsender_close(struct walsender *sender);

/* Fails, and names the setting to change, if the server cannot stream changes without harm. */
bool walsender_check_server(struct walsender *sender, struct error *err);

/* How long either side waits for the other before it takes the link for dead. */
double walsender_silence_limit(const struct pg_settings *settings);

/* Runs one command. `slow_notice` is logged if it takes long, and NULL if it never should. */
bool walsender_run(struct walsender *sender, const char *command, const char *slow_notice,
                   struct error *err);
/* A cell of the result's first row, empty for NULL. */
const char *walsender_cell(const struct walsender *sender, int column);

/* Both are false. The first explains `result`, and the second a broken connection. */
bool walsender_refused(struct walsender *sender, struct error *err);
bool walsender_lost(const struct walsender *sender, struct error *err);

/* Reads a WAL position such as 0/16B3748. */
uint64_t wal_position(const char *text);
