/* Looks each second at where the WAL ends and how much of it a slot holds. It has an ordinary
 * connection of its own, and works in the background of any wait. */
#pragma once

#include "postgres/pool_slot.h"

/* Set the first four members; the rest is zero. It must not move once it is watched. */
struct wal_gauge {
    struct loop *loop;
    const char *slot_name;
    uint64_t *position, *held_bytes; /* get the figures of each look */
    struct pg_slot link;             /* `link.connection` is NULL once it is lost */
    struct pg_query query;
    double look_at;
    struct watcher timer;
};

void wal_gauge_watch(struct wal_gauge *gauge, const struct pg_settings *settings);
void wal_gauge_close(struct wal_gauge *gauge);

/* Does nothing if it is connected. */
bool wal_gauge_connect(struct wal_gauge *gauge, struct error *err);
/* The same now and then. A stream works without its gauge, so only the end of the job fails it. */
bool wal_gauge_mend(struct wal_gauge *gauge, struct error *err);

/* Waits for a look that begins after this call, or for the loss of the connection. */
bool wal_gauge_look(struct wal_gauge *gauge, struct error *err);
