/* Finds the moments at which many keys expire together. */
#pragma once

#include "base/number_map.h"

enum { CLIFFS_KEPT = 10 };

struct cliff {
    int64_t start, seconds;
    uint64_t keys, peak;
};

/* A second is part of a cliff if at least 20 keys expire in it, and that is over four times what a
 * 10% jitter around it would give. Stores the largest cliffs first, and returns their number. */
size_t cliffs_find(const struct number_map *seconds, int64_t now,
                   struct cliff cliffs[static CLIFFS_KEPT]);
