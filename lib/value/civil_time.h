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

/* A time as ISO 8601 spells it, or one of its relatives with a space for the T. */
struct written_time {
    int64_t micros; /* since 1970, in UTC if it has a zone */
    int32_t offset; /* seconds east of UTC */
    char separator; /* between the date and the clock; 0 for a date alone */
    struct slice fraction, zone;
};

/* Takes years from 1 to 290,000, and zones such as Z, UTC, +05, +0530 and +05:30. */
bool civil_read(struct slice text, struct written_time *out);
/* Takes "09", "09:30" or "09:30:00.25", perhaps after a sign, and gives it in microseconds. */
int64_t civil_take_clock(struct slice *text, struct slice *fraction);
