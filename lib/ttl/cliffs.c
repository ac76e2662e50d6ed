#include "ttl/cliffs.h"

#include "base/bytes.h"

enum { LEAST_KEYS = 20, STEEPNESS = 4, REACH_DIVISOR = 20, LEAST_REACH = 10, LONGEST_GAP = 2 };

struct second {
    int64_t at;
    uint64_t keys_so_far; /* this second's included */
};

static int by_time(const void *a, const void *b) {
    const int64_t first = ((const struct second *)a)->at, second = ((const struct second *)b)->at;
    return (first > second) - (first < second);
}

static uint64_t keys_until(const struct second *line, size_t count, int64_t moment) {
    size_t low = 0;
    for (size_t high = count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (line[middle].at <= moment)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 ? line[low - 1].keys_so_far : 0;
}

static size_t keep(struct cliff *cliffs, size_t count, struct cliff cliff) {
    size_t at = count;
    for (; at > 0 && cliffs[at - 1].keys < cliff.keys; at--)
        if (at < CLIFFS_KEPT)
            cliffs[at] = cliffs[at - 1];
    if (at < CLIFFS_KEPT)
        cliffs[at] = cliff;
    return MIN(count + (cliff.keys > 0), CLIFFS_KEPT);
}

size_t cliffs_find(const struct number_map *seconds, int64_t now,
                   struct cliff cliffs[static CLIFFS_KEPT]) {
    struct second *line = allocate(seconds->count, sizeof *line);
    size_t count = 0, found = 0;
    for (size_t i = 0; i < seconds->capacity; i++)
        if (seconds->values[i] > 0)
            line[count++] = (struct second){(int64_t)seconds->keys[i], seconds->values[i]};
    qsort(line, count, sizeof *line, by_time);
    for (size_t i = 1; i < count; i++)
        line[i].keys_so_far += line[i - 1].keys_so_far;
    struct cliff open = {0};
    for (size_t i = 0; i < count; i++) {
        const int64_t at = line[i].at, reach = MAX((at - now) / REACH_DIVISOR, LEAST_REACH);
        const uint64_t keys = number_map_get(seconds, (uint64_t)at);
        if (keys < LEAST_KEYS)
            continue;
        const uint64_t around =
            keys_until(line, count, at + reach) - keys_until(line, count, at - reach - 1);
        if ((double)keys <= STEEPNESS * (double)around / (double)(2 * reach + 1))
            continue;
        if (at - (open.start + open.seconds) > LONGEST_GAP) {
            found = keep(cliffs, found, open);
            open = (struct cliff){.start = at};
        }
        open =
            (struct cliff){open.start, at - open.start + 1, open.keys + keys, MAX(open.peak, keys)};
    }
    free(line);
    return keep(cliffs, found, open);
}
