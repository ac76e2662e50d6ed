/* Looks each second at where the WAL ends and how much of it a slot holds. It has an ordinary
 * connection of its own, and works in the background of any wait. */
#pragma once

#include "postgres/pool_slot.h"
#include "postgres/replication.h"

struct wal_gauge {
    struct pg_slot link; /* `link.connection` is NULL once it is lost */
    struct pg_query query;
    const char *slot_name;
    double look_at;
    struct watcher timer;
};

/* The pointers must outlive the gauge, which must stay where it is. */
void wal_gauge_watch(struct wal_gauge *gauge, const struct pg_settings *settings, struct loop *loop,
                     const char *slot_name, struct replication_status *status);
void wal_gauge_close(struct wal_gauge *gauge, struct loop *loop);

/* Does nothing if it is connected. */
bool wal_gauge_connect(struct wal_gauge *gauge, struct loop *loop, struct error *err);
/* Waits for a look that begins after this call, or for the loss of the connection. */
bool wal_gauge_look(struct wal_gauge *gauge, struct loop *loop, struct error *err);
