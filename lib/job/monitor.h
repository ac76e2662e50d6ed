/* Watches Redis in the middle of a step. It slows the writes for latency and replica lag, and
 * checks coverage as soon as evictions begin. */
#pragma once

#include "job/coverage.h"
#include "redis/observe.h"

struct monitor {
    struct session *session;
    const struct coverage *coverage;
    bool is_needed, has_lagged;
    double looked_at;
    uint64_t keys, bytes; /* written since then */
    double memory_stride; /* bytes between looks; NEVER with no maxmemory */
    double evictions;
    uint64_t losses;
    double lag_allowance; /* bytes that may be written before the replicas are asked again */
    struct pacer brake;
    double slow_since;
};

/* Comes before each step, with the gate's last observation. */
void monitor_start(struct monitor *monitor, struct session *session,
                   const struct coverage *coverage, const struct observation *observation);
/* Comes before each write, and may wait. Fails with ERROR_BLOCKED if keys are being evicted, or
 * if slowing down has not helped for gate.wait or retry.timeout, whichever is longer. */
bool monitor_admit(struct monitor *monitor, size_t bytes, struct error *err);
