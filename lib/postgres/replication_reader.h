/* The half of a stream that runs in the background: it hands on messages, and reports back. */
#pragma once

#include "postgres/wal_gauge.h"
#include "postgres/walsender.h"

struct replication {
    struct replication_settings settings;
    struct loop *loop;
    struct walsender sender;
    struct wal_gauge gauge;
    struct replication_status status;
    struct shown slot_name, history;
    struct watcher watcher;

    bool paused, has_unread, must_flush, in_transaction;
    uint64_t last_commit; /* the end of the last transaction that was handed on */
    uint64_t reported;    /* the confirmed position that the server knows of */
    double heard_at, reported_at;

    struct error failure; /* why the connection ended, until replication_mend has seen it */
    struct retry retry;
    double mend_at;
};

void replication_reader_watch(struct replication *stream);
/* Makes sure of the last confirmation if the slot outlives the stream, and disconnects. */
void replication_reader_close(struct replication *stream);
