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
    uint64_t promotions;  /* its timeline, from 0 */
    bool is_slot_stuck;   /* at a change that cannot be converted to UTF-8 */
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

/* Both are false. The first explains `result`, and the second a broken connection. */
bool walsender_refused(struct walsender *sender, struct error *err);
bool walsender_lost(const struct walsender *sender, struct error *err);

struct replication_slot {
    const char *name;
    bool is_temporary;
    bool is_new;
    uint64_t confirmed; /* the slot delivers what commits after this position */
};

/* Set `name` and `is_temporary` first. Sets `is_new` if the slot has yet to be made, as it is
 * absent, stuck or has lost its WAL. One that is kept becomes a failover slot where there are any.
 */
bool replication_slot_find(struct walsender *sender, struct replication_slot *slot,
                           struct error *err);

bool replication_slot_make(struct walsender *sender, struct replication_slot *slot,
                           struct error *err);
bool replication_slot_start(struct walsender *sender, const char *name, const char *publication,
                            uint64_t position, struct error *err);
/* `*existed` is false if there was no such slot. */
bool replication_slot_drop(struct walsender *sender, const char *name, bool *existed,
                           struct error *err);
