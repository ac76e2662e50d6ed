/* An oracle for ttl.avoid that asks libc about each moment, and shares no code with the calendar.
 */
#pragma once

#include "ttl/schedule.h"

#include <time.h>

enum { HOUR = 3600, DAY = 86400 };

#define AT(hour, minute) ((hour)*60 + (minute))

static inline int64_t utc(int year, int month, int day, int hour, int minute) {
    return timegm(&(struct tm){.tm_year = year - 1900,
                               .tm_mon = month - 1,
                               .tm_mday = day,
                               .tm_hour = hour,
                               .tm_min = minute});
}

static inline bool wall_clock_is_in(struct daily_windows windows, const char *zone,
                                    int64_t moment) {
    setenv("TZ", zone, 1);
    tzset();
    struct tm local = {0};
    localtime_r(&(time_t){moment}, &local);
    for (size_t i = 0; i < windows.count; i++) {
        const int since_opening = AT(local.tm_hour + 24, local.tm_min) - windows.at[i].from;
        const int length = AT(24, 0) + windows.at[i].to - windows.at[i].from;
        if (since_opening % AT(24, 0) < length % AT(24, 0))
            return true;
    }
    return false;
}
