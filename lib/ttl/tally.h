/* The expiries of many groups of keys, second by second, in bounded memory. */
#pragma once

#include "base/number_map.h"

#include <stdbool.h>

/* Set `shared_slots`, which counts the room that all the groups take; the rest is zero. Once that
 * room is used up, a tally forgets its quietest seconds instead of growing. */
struct expiry_counts {
    size_t *shared_slots;
    struct number_map seconds;
    bool has_forgotten;
};

void expiry_counts_add(struct expiry_counts *tally, uint64_t second, uint32_t keys);
/* Frees `from`. */
void expiry_counts_merge(struct expiry_counts *into, struct expiry_counts *from);
void expiry_counts_free(struct expiry_counts *tally);
