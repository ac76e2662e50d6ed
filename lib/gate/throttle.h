/* Watches Redis in the middle of a step. It slows the writes for latency and replica lag, checks
 * coverage as soon as evictions begin, and stops before a Redis that may not evict is full. It goes
 * by what Redis reports, and needs no estimate of the plan. */
#pragma once

#include "gate/coverage.h"
#include "gate/verdict.h"
#include "redis/observe.h"
#include "store/store.h"
#include "value/footprint.h"

struct throttle {
    struct session *session;
    const struct coverage *coverage;
    bool is_needed, has_lagged;
    double looked_at;
    uint64_t keys, bytes;  /* written since then */
    double memory_stride;  /* bytes between looks; NEVER with no maxmemory */
    double room_allowance; /* memory that may be taken before Redis is asked again, or NEVER */
    enum key_layout layout;
    double evictions;
    uint64_t losses;
    double lag_allowance; /* bytes that may be written before the replicas are asked again */
    struct pacer brake;
    double slow_since;
    bool has_blocked;
    struct gate_check last_check; /* why it ended the step, if it has */
};

/* Comes before each step, with the gate's last observation. */
void throttle_start(struct throttle *throttle, struct session *session,
                    const struct coverage *coverage, const struct observation *observation);
/* Comes before each write, and may wait. Fails with ERROR_BLOCKED if keys are being evicted, or
 * if slowing down has not helped for gate.wait or retry.timeout, whichever is longer. */
bool throttle_admit(struct throttle *throttle, size_t bytes, struct error *err);
/* Comes before a write that takes `bytes` of memory. Fails with ERROR_BLOCKED if the key's primary
 * may not evict, and would be left with too little for the application. */
bool throttle_claim_room(struct throttle *throttle, struct slice key, double bytes,
                         struct error *err);
/* The same for a tier's key, whose name and string are set. */
bool throttle_claim_room_for(struct throttle *throttle, const struct write *write,
                             struct error *err);
