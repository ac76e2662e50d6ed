/* PostgreSQL's committed changes, read from a logical replication slot in the background of the
 * loop. Any wait hands on messages and answers keepalives. The main loop calls replication_mend on
 * each round; a lost connection, and the time to try again, both end a loop_wait. */
#pragma once

#include "postgres/postgres.h"
#include "protocol/pgoutput.h"

struct replication_settings {
    /* `url` must lead to the primary. `retry_timeout` bounds an outage, and may be NEVER. */
    struct pg_settings server;
    const char *publication;
    const char *slot; /* NULL for a temporary one */
    uint64_t max_wal; /* a temporary slot is given up once it holds this much */
    /* The message lasts for the call, which must not wait. A failure ends the stream, and comes out
     * of replication_mend. After a reconnect, all that was not confirmed comes again from its
     * BEGIN, even if a transaction was half delivered. */
    bool (*on_message)(void *context, const struct pgoutput_message *message, struct error *err);
    /* Is called before a named slot is made, and may wait. Once the slot exists, nothing in
     * PostgreSQL tells a later process that changes are missing from it. */
    bool (*before_new_slot)(void *context, struct error *err);
    void *context;
};

struct replication_status {
    bool is_connected;
    bool slot_is_new; /* the latest connection made its slot, so earlier changes are unknown */
    /* WAL positions. Every transaction that ends at or before `received` has been handed on. */
    uint64_t received, confirmed;
    /* As of the last look at the server, which is taken each second, also while paused. */
    uint64_t server_position, held_bytes;
    uint64_t reconnects;
    uint64_t promotions; /* of standbys, in the server's whole history */
};

struct replication;

/* Returns once the slot exists, so every later commit will be delivered. The stream begins paused.
 * Fails with ERROR_LOCKED if another process reads the slot. `settings` is copied, but its strings
 * must outlive the stream. */
struct replication *replication_open(const struct replication_settings *settings, struct loop *loop,
                                     struct error *err);
/* Tells the server what was confirmed, and disconnects. Takes NULL. */
void replication_close(struct replication *stream);

/* If the connection is lost and its back-off is over, tries once to connect. Sets `*has_gap` if
 * changes may have been missed, and else leaves it alone; positions from before a gap must not be
 * confirmed after it. Fails if a retry cannot help, or with ERROR_TIMEOUT after `retry_timeout`. */
bool replication_mend(struct replication *stream, bool *has_gap, struct error *err);

/* Holds messages back, from the next one on. It may be called from `on_message`. */
void replication_pause(struct replication *stream, bool paused);

/* Leaves new messages in the socket until then, since waking for each costs more than reading it.
 */
void replication_rest(struct replication *stream, double until);

/* Lets the server forget all up to `position`: a COMMIT's `end`, or an earlier `received`. Confirm
 * every commit, also one that touched no key. While the last one is confirmed, the slot keeps up
 * by itself with WAL that holds nothing for us. */
void replication_confirm(struct replication *stream, uint64_t position);

/* The pointer stays valid, and up to date, until the stream is closed. */
const struct replication_status *replication_status(const struct replication *stream);

/* Asks where the WAL ends. The reader has caught up with this moment once `confirmed` is there.
 * During an outage it gives the last position that is known. */
bool replication_server_position(struct replication *stream, uint64_t *position, struct error *err);

/* Drops the named slot, and needs no `on_message`. `*existed` is false if there was none. Fails
 * with ERROR_LOCKED while a process reads it, and refuses a slot that preheat cannot have made. */
bool replication_drop_slot(const struct replication_settings *settings, struct loop *loop,
                           bool *existed, struct error *err);
