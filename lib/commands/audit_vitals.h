/* Measures a Redis's memory, evictions, hit rate, latency and slow commands, for `audit`. */
#pragma once

#include "session/session.h"

enum { SLOW_ENTRIES = 5 };

struct slow_command {
    const char *name; /* never its arguments, which may be secret */
    double seconds;
    uint64_t calls;
};

/* NAN is a figure that the server would not give. */
struct vitals {
    double used_memory, max_memory; /* of the fullest node */
    const char *policy;
    double evictions, evictions_per_second;
    double hit_rate_low, hit_rate_median; /* the 10th and 50th percentiles of the windows */
    size_t windows;                       /* that had enough lookups */
    double latency_median, latency_max;
    struct slow_command slowest[SLOW_ENTRIES], slow_log[SLOW_ENTRIES];
    size_t slowest_count, slow_log_count;
};

/* Watches Redis for ten windows. A figure that the server denies is noted as not checked. */
bool vitals_measure(struct session *session, struct vitals *vitals, struct error *err);
