/* A smooth rate limit. */
#pragma once

#include <stddef.h>

struct pacer {
    double rate; /* a second; 0 is no limit */
    double next; /* when the units taken so far will have been used up at that rate */
};

/* Books `count` units, and returns how many seconds to wait before doing them. */
double pacer_take(struct pacer *pacer, double count, double now);
/* How much to do at once, up to `most`, for the flow to stay smooth. */
size_t pacer_portion(const struct pacer *pacer, size_t most);
