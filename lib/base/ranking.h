/* The N keys with the highest scores, in memory that follows N. */
#pragma once

#include "base/bytes.h"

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

/* For a few structs: puts `element` in its place in an array of the `most` that have the highest
 * `member`. Of two equals, the earlier stays first. */
#define KEEP_HIGHEST(array, count, most, member, element)                                          \
    do {                                                                                           \
        size_t slot = (count);                                                                     \
        for (; slot > 0 && (array)[slot - 1].member < (element).member; slot--)                    \
            if (slot < (most))                                                                     \
                (array)[slot] = (array)[slot - 1];                                                 \
        if (slot < (most))                                                                         \
            (array)[slot] = (element);                                                             \
        (count) = MIN((count) + 1, (most));                                                        \
    } while (0)
