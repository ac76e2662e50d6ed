/* Time in seconds. */
#pragma once

#include <math.h>
#include <time.h>

#define NEVER ((double)INFINITY)

static inline double clock_read(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* For waits and rates: it never jumps. */
static inline double clock_now(void) {
    return clock_read(CLOCK_MONOTONIC);
}

static inline double clock_unix(void) {
    return clock_read(CLOCK_REALTIME);
}
