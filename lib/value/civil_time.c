#include "value/civil_time.h"

/* timegm and gmtime_r count leap seconds under a zone such as right/UTC, which PostgreSQL does not.
 * Here years begin in March, so that a leap day is a year's last, and 400 years are always 146,097
 * days. */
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

static int64_t take_number(struct slice *text, size_t most_digits) {
    uint64_t number;
    decimal_read(slice_take_digits(text, most_digits), UINT32_MAX, &number);
    return (int64_t)number;
}

int64_t civil_take_clock(struct slice *text, struct slice *fraction) {
    const int64_t sign = !slice_accept(text, '+') && slice_accept(text, '-') ? -1 : 1;
    int64_t seconds = take_number(text, 10) * 3600, micros = 0;
    for (int unit = 60; unit > 0 && slice_accept(text, ':'); unit /= 60)
        seconds += take_number(text, 2) * unit;
    *fraction = slice_accept(text, '.') ? slice_take_digits(text, SIZE_MAX) : LITERAL("");
    for (size_t i = 0; i < 6; i++)
        micros = micros * 10 + (i < fraction->length ? fraction->data[i] - '0' : 0);
    return sign * seconds * MICROS_A_SECOND + sign * micros;
}

static bool read_zone(struct slice text, struct written_time *out) {
    slice_accept(&text, ' ');
    out->zone = text;
    if (text.length == 0 || slice_equal(text, LITERAL("Z")) || slice_equal(text, LITERAL("UTC")))
        return true;
    const bool is_compact = text.length == strlen("+0530");
    if ((text.data[0] != '+' && text.data[0] != '-') ||
        !(text.length == strlen("+05") || is_compact || (text.length > 3 && text.data[3] == ':')))
        return false;
    const int64_t east = civil_take_clock(&text, &(struct slice){0}) / MICROS_A_SECOND;
    out->offset = (int32_t)(is_compact ? east / 360000 * 3600 + east % 360000 / 60 : east);
    out->micros -= out->offset * MICROS_A_SECOND;
    return text.length == 0;
}

bool civil_read(struct slice text, struct written_time *out) {
    const size_t length = text.length;
    struct civil_time date = {.year = (int)take_number(&text, 6)};
    date.month = slice_accept(&text, '-') ? (int)take_number(&text, 2) : 0;
    date.day = slice_accept(&text, '-') ? (int)take_number(&text, 2) : 0;
    if (length - text.length < strlen("2026-01-01") || date.year < 1 || date.year > 290000 ||
        date.month < 1 || date.month > 12 || date.day < 1)
        return false;
    *out = (struct written_time){.micros = civil_to_micros(date)};
    if (text.length == 0)
        return true;
    out->separator = text.data[0];
    if (!(slice_accept(&text, 'T') || slice_accept(&text, ' ')) || text.length < strlen("09:30") ||
        text.data[2] != ':')
        return false;
    out->micros += civil_take_clock(&text, &out->fraction);
    return read_zone(text, out);
}
