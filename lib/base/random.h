/* A small seeded generator (SplitMix64): the same seed gives the same run on every machine. */
#pragma once

#include <stdint.h>

struct random {
    uint64_t state;
};

uint64_t random_entropy(void);
uint64_t random_next(struct random *random);
uint64_t random_below(struct random *random, uint64_t bound);
double random_share(struct random *random); /* in [0, 1) */
/* Spreads the bits of `value` over the whole word; no two inputs give one output. */
uint64_t random_mix(uint64_t value);
/* Point number `turn` of the golden-ratio sequence from `start`: however many points are taken,
 * they lie evenly in [0, 1). */
double golden_share(double start, uint64_t turn);
