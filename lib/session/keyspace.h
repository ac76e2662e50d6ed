/* What the commands that scan a Redis have found. NAN is a figure that the server would not give.
 */
#pragma once

#include "stats/ranking.h"
#include "ttl/cliffs.h"

enum { SLOW_ENTRIES = 5, NO_TTL_EXAMPLES = 3 };

struct slow_command {
    const char *name; /* never its arguments, which may be secret */
    double seconds;
    uint64_t calls;
};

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

enum hotness { HOT_BY_FREQUENCY, HOT_BY_IDLE_TIME, HOT_BY_READS };

static inline const char *hotness_words(enum hotness hotness) {
    return (const char *[]){"access frequency (OBJECT FREQ)",
                            "idle time (OBJECT IDLETIME), as the eviction policy is not LFU: that "
                            "shows what was read last, not most",
                            "the reads in the capture"}[hotness];
}

struct keyspace {
    bool is_done;
    uint64_t scanned, no_ttl;
    double scale; /* keys that each scanned one stands for */
    struct cliff cliffs[CLIFFS_KEPT];
    size_t cliff_count;
    struct ranking ranking; /* the biggest keys, or the hottest */
    /* audit */
    struct slice no_ttl_examples[NO_TTL_EXAMPLES];
    struct vitals vitals;
    /* respread */
    uint64_t lengthened;
    struct number_map after;
    /* discover */
    enum hotness hotness;
};
