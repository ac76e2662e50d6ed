/* Dates and times of day in the Gregorian calendar, and the microseconds that a datum counts. */
#pragma once

#include "base/bytes.h"

#define MICROS_A_SECOND INT64_C(1000000)
#define MICROS_A_DAY (86400 * MICROS_A_SECOND)

struct civil_time {
    int year, month, day, hour, minute, second, micro;
};

/* Rounds down, also before 1970. */
static inline int64_t floor_divide(int64_t number, int64_t divisor) {
    return number / divisor - (number % divisor < 0);
}

/* The year must lie within 290,000 years of 1970. */
int64_t civil_to_micros(struct civil_time time);
struct civil_time civil_from_micros(int64_t micros);
/* By how many days the same date comes later in the Julian calendar; 0 from 1582-10-15 on. */
int64_t civil_julian_lag(int64_t micros);
/* Adds "2026-01-01". */
void civil_add_date(struct buffer *out, struct civil_time time);
/* Adds "09:30:00", and a point and the first `digits` of the six, unless `digits` is 0. */
void civil_add_clock(struct buffer *out, struct civil_time time, int digits);
