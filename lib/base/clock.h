/* Time in seconds, and the system's time zones. */
#pragma once

#include "base/error.h"

#include <math.h>
#include <time.h>

/* Fails with ERROR_PLAN unless the system knows the time zone. */
bool timezone_check(const char *name, struct error *err);
/* Seconds east of UTC at a Unix time. Calls change TZ for a moment, so they belong on one thread.
 */
int64_t timezone_offset(const char *timezone, int64_t moment);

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
