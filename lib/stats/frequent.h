/* Counts the most frequent keys of a stream in bounded memory (Misra and Gries). Counts are exact
 * until `limit` distinct keys were seen; after that each is short by at most 2 / limit of the
 * stream. */
#pragma once

#include "base/number_map.h"
#include "stats/ranking.h"

/* Set `limit`; the rest is zero. */
struct frequent {
    size_t limit;
    struct key_counter {
        struct buffer key;
        uint64_t reads;  /* since the key was last let in */
        uint64_t height; /* `reads`, less the medians that were subtracted */
    } * counters;
    size_t count, capacity;
    struct number_map numbers;
};

void frequent_count(struct frequent *frequent, struct slice key);
void frequent_rank(const struct frequent *frequent, struct ranking *ranking);
void frequent_free(struct frequent *frequent);
