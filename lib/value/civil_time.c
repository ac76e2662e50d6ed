#include "value/civil_time.h"

/* timegm and gmtime_r take the time zone's lock, which costs more than the rest of a row. Here
 * years begin in March, so that a leap day is a year's last, and 400 years are always 146,097 days.
 */
enum { DAYS_AN_ERA = 146097, DAYS_TO_1970 = 719468 };

int64_t civil_to_micros(struct civil_time time) {
    const int64_t year = (int64_t)time.year - (time.month <= 2), month = (time.month + 9) % 12;
    const int64_t days = year * 365 + floor_divide(year, 4) - floor_divide(year, 100) +
                         floor_divide(year, 400) + (153 * month + 2) / 5 + time.day - 1 -
                         DAYS_TO_1970;
    return (((days * 24 + time.hour) * 60 + time.minute) * 60 + time.second) * MICROS_A_SECOND +
           time.micro;
}

struct civil_time civil_from_micros(int64_t micros) {
    const int64_t days = floor_divide(micros, MICROS_A_DAY) + DAYS_TO_1970,
                  era = floor_divide(days, DAYS_AN_ERA),
                  clock = (micros % MICROS_A_DAY + MICROS_A_DAY) % MICROS_A_DAY;
    const int of_era = (int)(days - era * DAYS_AN_ERA),
              year = (of_era - of_era / 1460 + of_era / 36524 - of_era / 146096) / 365,
              of_year = of_era - (365 * year + year / 4 - year / 100),
              month = (5 * of_year + 2) / 153, seconds = (int)(clock / MICROS_A_SECOND);
    return (struct civil_time){.year = (int)era * 400 + year + (month >= 10),
                               .month = (month + 2) % 12 + 1,
                               .day = of_year - (153 * month + 2) / 5 + 1,
                               .hour = seconds / 3600,
                               .minute = seconds / 60 % 60,
                               .second = seconds % 60,
                               .micro = (int)(clock % MICROS_A_SECOND)};
}

int64_t civil_julian_lag(int64_t micros) {
    if (micros >= -141427 * MICROS_A_DAY)
        return 0;
    const struct civil_time time = civil_from_micros(micros);
    const int century = (time.year - (time.month <= 2)) / 100;
    return century - century / 4 - 2;
}

static void add_padded(struct buffer *out, const char *before, int number, size_t width) {
    char room[DIGITS_MAX];
    const struct slice digits = decimal((uint64_t)abs(number), room);
    buffer_add(out, slice_of(before));
    buffer_add(out, (struct slice){"000000", width - MIN(width, digits.length)});
    buffer_add(out, digits);
}

void civil_add_date(struct buffer *out, struct civil_time time) {
    add_padded(out, time.year < 0 ? "-" : "", time.year, 4);
    add_padded(out, "-", time.month, 2);
    add_padded(out, "-", time.day, 2);
}

void civil_add_clock(struct buffer *out, struct civil_time time, int digits) {
    add_padded(out, "", time.hour, 2);
    add_padded(out, ":", time.minute, 2);
    add_padded(out, ":", time.second, 2);
    if (digits == 0)
        return;
    add_padded(out, ".", time.micro, 6);
    out->length -= (size_t)(6 - digits);
}
