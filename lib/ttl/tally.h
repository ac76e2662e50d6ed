/* The expiries of many groups of keys, second by second, in bounded memory. */
#pragma once

#include "base/number_map.h"

#include <stdbool.h>

/* Set `shared_slots`, which counts the room that all the groups take; the rest is zero. Once that
 * room is used up, a tally forgets its quietest seconds instead of growing. */
struct tally {
    size_t *shared_slots;
    struct number_map seconds;
    bool has_forgotten;
};

void tally_add(struct tally *tally, uint64_t second, uint32_t keys);
/* Frees `from`. */
void tally_merge(struct tally *into, struct tally *from);
void tally_free(struct tally *tally);
