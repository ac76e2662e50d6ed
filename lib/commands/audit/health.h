/* Measures a Redis's memory, evictions, hit rate, latency and slow commands, and reads what INFO
 * says of each primary. */
#pragma once

#include "protocol/info.h"
#include "session/session.h"
#include "stats/formulas.h"

/* What INFO says of one primary's health, for `audit`. NAN is a figure that it left out, also
 * where the figure is a yes (1) or a no (0). */
enum { SLOW_ENTRIES = 5 };

struct slow_command {
    const char *name; /* never its arguments, which may be secret */
    double seconds;
    uint64_t calls;
};

struct primary {
    struct address address;
    double aof_is_on, aof_has_failed, save_has_failed, has_saved, save_age, unsaved_changes;
    double replicas, replicas_online, replica_lag; /* the lag is in seconds */
    double link_is_down; /* known only if the server is itself a replica */
    double allocated, resident;
    struct slow_command tails[SLOW_ENTRIES]; /* by their 99th percentiles */
    size_t tail_count;
    struct trend bytes_in, bytes_out, data;
    double data_bytes; /* at the start of the watch */
    bool is_evicting;
};

struct growth {
    double bytes_per_hour, share_per_hour;
    bool is_clear; /* the rise is more than noise */
    bool is_alarming;
};

struct growth primary_growth(const struct primary *primary);

/* NAN is a figure that the server would not give. */
struct dump_facts {
    const char *file; /* NULL for a live Redis */
    const char *server;
    uint64_t database, keys_elsewhere;
    double age, expired_keys; /* the keys are those of all databases */
};

/* NAN is a figure that the server would not give. */
struct server_health {
    struct session *session;        /* while it is being measured */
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
bool health_measure(struct session *session, struct server_health *health, struct error *err);
