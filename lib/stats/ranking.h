/* The N keys with the highest scores, in memory that follows N. */
#pragma once

#include "base/bytes.h"
#include "base/number_map.h"

/* Set `limit`; the rest is zero. */
struct ranking {
    size_t limit;
    struct ranked {
        char *key;
        size_t length;
        double score;
    } * at;
    size_t count, capacity;
    bool is_full;
    double bar; /* once it is full, a score must be above this */
};

/* A key that is offered twice keeps its higher score. */
void ranking_offer(struct ranking *ranking, struct slice key, double score);
/* Leaves at most `limit` keys, highest first. */
void ranking_finish(struct ranking *ranking);
void ranking_free(struct ranking *ranking);

static inline struct slice ranked_key(const struct ranked *ranked) {
    return (struct slice){ranked->key, ranked->length};
}

/* Counts the most frequent keys of a stream in bounded memory (Misra and Gries). Counts are exact
 * until `limit` distinct keys were seen; after that each is short by at most 2 / limit of the
 * stream. */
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
