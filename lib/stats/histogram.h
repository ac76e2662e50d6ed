/* Expiries over time, in a few buckets of a round width. */
#pragma once

#include "base/number_map.h"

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
