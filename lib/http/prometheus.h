/* Gives a job's metrics to Prometheus: serves them, or sends them to a Pushgateway. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "base/loop.h"
#include "key/shard.h"

/* Serves /metrics, /healthz and /readyz in the background of the loop. It never waits for a client.
 * Zero is closed. It must not move once it is open. The owner keeps the first two up to date. */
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

struct push {
    const char *url;
    const char *command, *plan; /* with the shard, they name the group; `plan` may be NULL */
    struct shard shard;
    struct slice metrics;
};

/* Replaces the whole group, so that no figure of an earlier job passes for this one's. Takes a few
 * seconds at most, and does not run the loop. */
bool push_send(const struct push *push, struct error *err);
