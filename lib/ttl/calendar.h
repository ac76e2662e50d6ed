/* Numbers the seconds outside some daily windows, so that expiries can be spread evenly over them.
 * With a window from 09:00 to 10:00, if 08:59:59 is number 7, then 10:00:00 is number 8. */
#pragma once

#include "base/error.h"

enum { MINUTES_A_DAY = 1440 };

/* Minutes after local midnight; `to` is not included, and is below `from` across midnight. */
struct daily_window {
    int from, to;
};

struct daily_windows {
    struct daily_window *at;
    size_t count;
};

bool daily_windows_cover(const struct daily_windows *windows, int minute);

struct calendar {
    struct daily_windows windows;
    const char *timezone;
    int64_t known_until, free_seconds;
    struct free_run {
        int64_t start, end, index;
    } * runs;
    size_t run_count, run_capacity;
};

/* Moments are Unix seconds from `origin` on. The windows must leave part of the day free.
 * With windows, calls change TZ for a moment, so they belong on one thread. */
struct calendar calendar_create(struct daily_windows windows, const char *timezone, int64_t origin);
void calendar_free(struct calendar *calendar);
/* The number of the first free second at or after `moment`. */
int64_t calendar_index(struct calendar *calendar, int64_t moment);
int64_t calendar_moment(struct calendar *calendar, int64_t index);
bool calendar_avoids(struct calendar *calendar, int64_t moment);
