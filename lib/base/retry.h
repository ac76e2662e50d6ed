/* Waiting between attempts: a smooth rate limit, and capped, jittered back-off for one outage. */
#pragma once

#include "base/loop.h"

#include <stddef.h>

/* A smooth rate limit. */
struct pacer {
    double rate;          /* a second; 0 is no limit */
    double next;          /* when the units taken so far will have been used up at that rate */
    struct pacer *shared; /* if set, the units are booked there */
};

/* Books `count` units, and returns how many seconds to wait before doing them. */
double pacer_take(struct pacer *pacer, double count, double now);
/* How much to do at once, up to `most`, for the tier to stay smooth. */
size_t pacer_portion(const struct pacer *pacer, size_t most);

/* Set `timeout` and leave the rest zero, which means that no outage has begun. */
struct retry {
    double timeout;
    double give_up_at;
    unsigned attempts;
};

/* Takes the failure in `err`. For an ERROR_OUTAGE with time left, waits and returns true.
 * When the time is up, the error becomes an ERROR_TIMEOUT. */
bool retry_again(struct retry *retry, struct loop *loop, struct error *err);
/* The same for a caller that does its own waiting. */
bool retry_delay(struct retry *retry, double *delay, struct error *err);

/* When an attempt that may take `seconds` has to end. */
double retry_attempt_end(const struct retry *retry, double seconds);
