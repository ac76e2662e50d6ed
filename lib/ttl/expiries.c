#include "ttl/expiries.h"

#include "base/ranking.h"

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

enum { LEAST_KEYS = 20, STEEPNESS = 4, REACH_DIVISOR = 20, LEAST_REACH = 10, LONGEST_GAP = 2 };

struct second {
    int64_t at;
    uint64_t keys;
};

static int by_time(const void *a, const void *b) {
    const int64_t first = ((const struct second *)a)->at, second = ((const struct second *)b)->at;
    return (first > second) - (first < second);
}

static void keep(struct cliffs *found, struct cliff cliff) {
    if (cliff.keys > 0)
        KEEP_HIGHEST(found->at, found->count, CLIFFS_KEPT, keys, cliff);
}

struct cliffs cliffs_find(const struct number_map *seconds, int64_t now) {
    struct second *line = allocate(seconds->count, sizeof *line);
    size_t count = 0;
    for (size_t i = 0; i < seconds->capacity; i++)
        if (seconds->values[i] > 0)
            line[count++] = (struct second){(int64_t)seconds->keys[i], seconds->values[i]};
    qsort(line, count, sizeof *line, by_time);

    struct cliffs found = {0};
    struct cliff open = {0};
    uint64_t around = 0; /* the keys from `first` up to `end`, both of which only move on */
    for (size_t i = 0, first = 0, end = 0; i < count; i++) {
        const int64_t at = line[i].at, reach = MAX((at - now) / REACH_DIVISOR, LEAST_REACH);
        const uint64_t keys = line[i].keys;
        for (; end < count && line[end].at <= at + reach; end++)
            around += line[end].keys;
        for (; line[first].at < at - reach; first++)
            around -= line[first].keys;
        if (keys < LEAST_KEYS ||
            (double)keys <= STEEPNESS * (double)around / (double)(2 * reach + 1))
            continue;
        if (at - (open.start + open.seconds) > LONGEST_GAP) {
            keep(&found, open);
            open = (struct cliff){.start = at};
        }
        open =
            (struct cliff){open.start, at - open.start + 1, open.keys + keys, MAX(open.peak, keys)};
    }
    free(line);
    keep(&found, open);
    return found;
}

enum { SHARED_SLOTS = 1 << 19 };

static size_t count_above(const struct number_map *seconds, uint64_t bar) {
    size_t count = 0;
    for (size_t i = 0; i < seconds->capacity; i++)
        count += seconds->values[i] > bar;
    return count;
}

static void forget_quiet_seconds(struct expiry_counts *tally) {
    struct number_map *all = &tally->seconds, busy = {0};
    uint64_t bar = 1;
    while (count_above(all, bar) > all->count / 2)
        bar *= 2;
    for (size_t i = 0; i < all->capacity; i++)
        if (all->values[i] > bar)
            *number_map_at(&busy, all->keys[i]) = all->values[i];
    /* The map keeps its room, which another group would take at once if it were given back. */
    number_map_clear(all);
    for (size_t i = 0; i < busy.capacity; i++)
        if (busy.values[i] > 0)
            *number_map_at(all, busy.keys[i]) = busy.values[i];
    number_map_free(&busy);
    tally->has_forgotten = true;
}

void expiry_counts_add(struct expiry_counts *tally, uint64_t second, uint32_t keys) {
    const size_t slots = tally->seconds.capacity;
    /* A number_map grows when it is three quarters full. */
    if (*tally->shared_slots >= SHARED_SLOTS && slots > 0 && tally->seconds.count >= slots * 3 / 4)
        forget_quiet_seconds(tally);
    *number_map_at(&tally->seconds, second) += keys;
    *tally->shared_slots += tally->seconds.capacity - slots;
}

void expiry_counts_merge(struct expiry_counts *into, struct expiry_counts *from) {
    if (into->shared_slots == NULL)
        into->shared_slots = from->shared_slots;
    into->has_forgotten |= from->has_forgotten;
    for (size_t i = 0; i < from->seconds.capacity; i++)
        if (from->seconds.values[i] > 0)
            expiry_counts_add(into, from->seconds.keys[i], from->seconds.values[i]);
    expiry_counts_free(from);
}

void expiry_counts_free(struct expiry_counts *tally) {
    if (tally->shared_slots != NULL)
        *tally->shared_slots -= tally->seconds.capacity;
    number_map_free(&tally->seconds);
}
