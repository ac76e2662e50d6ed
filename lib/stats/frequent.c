#include "stats/frequent.h"

static int by_height(const void *a, const void *b) {
    const uint64_t first = ((const struct key_counter *)a)->height,
                   second = ((const struct key_counter *)b)->height;
    return (first < second) - (first > second);
}

/* Lowers every counter by the median, and drops those that reach zero: at least half of them. */
static void drop_rare_keys(struct frequent *frequent) {
    qsort(frequent->counters, frequent->count, sizeof *frequent->counters, by_height);
    const uint64_t median = frequent->counters[frequent->count / 2].height;
    while (frequent->count > 0 && frequent->counters[frequent->count - 1].height <= median)
        buffer_free(&frequent->counters[--frequent->count].key);
    number_map_clear(&frequent->numbers);
    for (size_t i = 0; i < frequent->count; i++) {
        frequent->counters[i].height -= median;
        *number_map_at(&frequent->numbers,
                       slice_hash(buffer_slice(&frequent->counters[i].key), 0)) = (uint32_t)i + 1;
    }
}

void frequent_count(struct frequent *frequent, struct slice key) {
    if (frequent->count == frequent->limit)
        drop_rare_keys(frequent);
    uint32_t *number = number_map_at(&frequent->numbers, slice_hash(key, 0));
    if (*number == 0) {
        frequent->counters = grow(frequent->counters, frequent->count, &frequent->capacity,
                                  sizeof *frequent->counters);
        frequent->counters[frequent->count] = (struct key_counter){0};
        buffer_add(&frequent->counters[frequent->count++].key, key);
        *number = (uint32_t)frequent->count;
    }
    frequent->counters[*number - 1].reads++;
    frequent->counters[*number - 1].height++;
}

void frequent_rank(const struct frequent *frequent, struct ranking *ranking) {
    for (size_t i = 0; i < frequent->count; i++)
        ranking_offer(ranking, buffer_slice(&frequent->counters[i].key),
                      (double)frequent->counters[i].reads);
}

void frequent_free(struct frequent *frequent) {
    for (size_t i = 0; i < frequent->count; i++)
        buffer_free(&frequent->counters[i].key);
    free(frequent->counters);
    number_map_free(&frequent->numbers);
    *frequent = (struct frequent){0};
}
