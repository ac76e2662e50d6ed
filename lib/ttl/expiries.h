/* Counts of expiries by the Unix second, and what they show: a histogram, and cliffs. */
#pragma once

#include "base/number_map.h"

#include <stdbool.h>

/* Expiries over time, in a few buckets of a round width. */
enum { HISTOGRAM_BUCKETS = 16 };

struct histogram {
    int64_t start, width; /* Unix seconds */
    size_t count;
    uint64_t keys[HISTOGRAM_BUCKETS];
    uint64_t total, peak; /* the peak is keys in one second */
    int64_t peak_at;
};

/* `seconds` maps Unix seconds to keys. Buckets begin a whole number of widths after `now`. */
struct histogram histogram_of(const struct number_map *seconds, int64_t now);

enum { CLIFFS_KEPT = 10 };

/* Moments at which many keys expire together, the largest first. */
struct cliffs {
    struct cliff {
        int64_t start, seconds;
        uint64_t keys, peak;
    } at[CLIFFS_KEPT];
    size_t count;
};

/* A second is part of a cliff if at least 20 keys expire in it, and that is over four times what a
 * 10% jitter around it would give. */
struct cliffs cliffs_find(const struct number_map *seconds, int64_t now);

/* The expiries of one of many groups of keys, in bounded memory. Set `shared_slots`, which counts
 * the room that all the groups take; the rest is zero. Once that room is used up, a tally forgets
 * its quietest seconds instead of growing. */
struct expiry_counts {
    size_t *shared_slots;
    struct number_map seconds;
    bool has_forgotten;
};

void expiry_counts_add(struct expiry_counts *tally, uint64_t second, uint32_t keys);
/* Frees `from`. */
void expiry_counts_merge(struct expiry_counts *into, struct expiry_counts *from);
void expiry_counts_free(struct expiry_counts *tally);
