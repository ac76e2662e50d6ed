/* Sends a job's metrics to a Prometheus Pushgateway. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "key/shard.h"

struct push {
    const char *url;
    const char *command, *plan; /* with the shard, they name the group; `plan` may be NULL */
    struct shard shard;
    struct slice metrics;
};

/* Replaces the whole group, so that no figure of an earlier job passes for this one's. Takes a few
 * seconds at most, and does not run the loop. */
bool push_send(const struct push *push, struct error *err);
