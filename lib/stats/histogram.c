#include "stats/histogram.h"

#include "base/bytes.h"

static int64_t next_width(int64_t width) {
    static const int64_t widths[] = {2,   5,    10,   15,   30,    60,    120,   300,  600,
                                     900, 1800, 3600, 7200, 10800, 21600, 43200, 86400};
    for (size_t i = 0; i < LENGTH(widths); i++)
        if (widths[i] > width)
            return widths[i];
    return width * 2;
}

struct histogram histogram_of(const struct number_map *seconds, int64_t now) {
    struct histogram histogram = {.width = 1};
    int64_t first = INT64_MAX, last = 0;
    for (size_t i = 0; i < seconds->capacity; i++) {
        const int64_t second = (int64_t)seconds->keys[i];
        const uint32_t keys = seconds->values[i];
        if (keys == 0)
            continue;
        first = MIN(first, MAX(second - now, 0));
        last = MAX(last, second - now);
        histogram.total += keys;
        if (keys > histogram.peak || (keys == histogram.peak && second < histogram.peak_at)) {
            histogram.peak = keys;
            histogram.peak_at = second;
        }
    }
    if (histogram.total == 0)
        return histogram;
    while (last / histogram.width - first / histogram.width >= HISTOGRAM_BUCKETS)
        histogram.width = next_width(histogram.width);
    histogram.start = now + first / histogram.width * histogram.width;
    histogram.count = (size_t)(last / histogram.width - first / histogram.width) + 1;
    for (size_t i = 0; i < seconds->capacity; i++)
        if (seconds->values[i] > 0)
            histogram.keys[MAX((int64_t)seconds->keys[i] - histogram.start, 0) / histogram.width] +=
                seconds->values[i];
    return histogram;
}
