/* From the keys that were read to a tier's finding and proof, with the setting that mends it. */
#pragma once

#include "compare/record.h"

static inline bool tiers_share_keys(const struct tier *a, const struct tier *b) {
    return a->copies == b->copies && strcmp(a->key.text, b->key.text) == 0;
}

/* The keys that have the tier's names, and what is known of who wrote them. */
struct own_keys {
    const struct excerpt *excerpt;
    const struct cached_key *cached_keys;
    size_t count;
    const struct run_record *record; /* of the Redis that they are in */
    uint64_t definition;             /* the tier's, as the record has it */
    bool was_proved;
    struct arena *arena; /* for scratch */
};

struct authorship {
    size_t application; /* keys that the record does not claim */
    size_t certain;     /* of those, the ones that the plan would have written otherwise */
};

/* The texts of `comparison` lie in the result's arena. */
struct authorship judge_own_keys(const struct own_keys *keys, struct comparison *comparison);
