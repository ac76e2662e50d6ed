/* Serves /metrics, /healthz and /readyz in the background of the loop. It never waits for a client.
 */
#pragma once

#include "base/bytes.h"
#include "base/loop.h"

/* Zero is closed. It must not move once it is open. The owner keeps the first two up to date. */
struct listener {
    struct buffer metrics;
    bool is_ready;

    struct loop *loop;
    struct MHD_Daemon *daemon;
    struct watcher watcher;
};

/* `address` is HOST:PORT, or :PORT for loopback. */
bool listener_open(struct listener *listener, const char *address, struct loop *loop,
                   struct error *err);
void listener_close(struct listener *listener);
