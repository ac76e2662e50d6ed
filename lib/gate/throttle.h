/* Watches Redis in the middle of a step. It slows the writes for latency and replica lag, and
 * judges the rate of evictions and the coverage as soon as evictions begin. */
#pragma once

#include "gate/coverage.h"
#include "gate/room.h"
#include "gate/verdict.h"
#include "redis/observe.h"

struct throttle {
    struct session *session;
    struct room *room;
    const struct coverage *coverage;
    double max_evictions; /* a second, or NAN */
    bool is_needed, has_lagged;
    double looked_at;
    uint64_t keys, bytes; /* written since then */
    double memory_stride; /* bytes between looks; NEVER with no maxmemory */
    double evictions, window_evictions, window_began;
    uint64_t losses;
    double lag_allowance; /* bytes that may be written before the replicas are asked again */
    struct pacer brake;
    double slow_since;

    struct gate_check last_check; /* why it ended the step, if it has */
};

/* Comes before each step, with the gate's last observation. */
void throttle_start(struct throttle *throttle, struct room *room, const struct coverage *coverage,
                    double max_evictions, const struct observation *observation);
/* Comes before each write, and may wait. Fails with ERROR_BLOCKED if keys are being evicted, or
 * if slowing down has not helped for gate.wait or retry.timeout, whichever is longer. */
bool throttle_admit(struct throttle *throttle, size_t bytes, struct error *err);
