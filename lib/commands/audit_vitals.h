/* Measures a Redis's memory, evictions, hit rate, latency and slow commands, for `audit`. */
#pragma once

#include "commands/audit_dump.h"
#include "commands/audit_primary.h"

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
    struct primary *primaries;
    size_t primary_count;
    struct dump_facts dump; /* for a dump, nothing else is measured */
};

/* Watches Redis for ten windows. A figure that the server denies is noted as not checked. */
bool vitals_measure(struct session *session, struct vitals *vitals, struct error *err);
