/* An even sample of the keys that go by. */
#pragma once

#include "base/random.h"
#include "redis/redis.h"

enum { RESERVOIR_SIZE = 1000 };

/* Zero is empty. */
struct reservoir {
    struct sampled_key {
        struct buffer name;
        double figure; /* whatever the owner wants to remember of it */
    } * keys;
    size_t count, capacity;
    uint64_t seen;
};

void reservoir_offer(struct reservoir *reservoir, struct slice key, double figure,
                     struct random *random);
/* Sets `present[i]` for each sampled key. */
bool reservoir_find_present(const struct reservoir *reservoir, struct redis *redis, bool *present,
                            struct error *err);
void reservoir_free(struct reservoir *reservoir);
