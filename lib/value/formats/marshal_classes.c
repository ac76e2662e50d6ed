#include "value/formats/marshal_classes.h"

#include "value/civil_time.h"
#include "value/formats/marshal.h"

#include <ctype.h>
#include <math.h>

enum { LAST_YEAR = 290000, LAST_JULIAN_DAY = 107700000, MOST_PADDING = 40 };

bool marshal_take_long(struct decoder *decoder, int64_t *number) {
    uint64_t bits;
    if (!decoder_take_little_endian(decoder, 1, &bits))
        return false;
    const int first = bits < 128 ? (int)bits : (int)bits - 256;
    if (abs(first) > 4) {
        *number = first > 0 ? first - 5 : first + 5;
        return true;
    }
    const bool ok = decoder_take_little_endian(decoder, (size_t)abs(first), &bits);
    *number = (int64_t)bits - (first < 0 ? INT64_C(1) << (8 * -first) : 0);
    return ok;
}

static bool is_within(const struct datum *datum, int64_t limit, int64_t *number) {
    return datum != NULL && datum->kind == DATUM_INTEGER && datum_as_int64(datum, number) &&
           *number >= -limit && *number <= limit;
}

/* Adds 0.DIGITS times ten to the power of `point`, with an exponent only if it saves many zeros. */
static void spell_decimal(struct buffer *out, struct slice digits, long point) {
    const long length = (long)digits.length;
    if (point < -MOST_PADDING || point > length + MOST_PADDING) {
        buffer_printf(out, "0.%.*se%ld", (int)length, digits.data, point);
        return;
    }
    for (long at = MIN(point - 1, 0); at < MAX(length, point); at++) {
        if (at == point)
            buffer_add_char(out, '.');
        buffer_add_char(out, (char)(at >= 0 && at < length ? digits.data[at] : '0'));
    }
}

/* A BigDecimal has no scale, so both "18:0.45e1" and "18:4.50" become 4.5. */
static bool read_decimal(struct slice text, struct arena *arena, struct datum *out) {
    slice_split(&text, ':');
    const bool is_negative = slice_starts(text, LITERAL("-"));
    struct slice exponent = slice_from(text, is_negative);
    if (slice_equal(text, LITERAL("NaN")) || slice_equal(exponent, LITERAL("Infinity"))) {
        *out = (struct datum){.kind = DATUM_DECIMAL, .text = text};
        return true;
    }
    const struct slice number = slice_split(&exponent, 'e');
    const char *dot = memchr(number.data, '.', number.length);
    char *digits = arena_allocate(arena, number.length + 1, 1), *end;
    long point = strtol(arena_slice(arena, exponent).data, &end, 10);
    if (number.length == 0 || *end != '\0' || point < INT32_MIN || point > INT32_MAX)
        return false;
    point += dot != NULL ? dot - number.data : (long)number.length;
    size_t length = 0;
    for (const char *at = number.data; at < number.data + number.length; at++) {
        if (length == 0 && *at == '0')
            point--;
        else if (isdigit((unsigned char)*at))
            digits[length++] = *at;
        else if (at != dot)
            return false;
    }
    while (length > 0 && digits[length - 1] == '0')
        length--;
    struct buffer spelled = {0};
    buffer_add(&spelled, is_negative ? LITERAL("-") : LITERAL(""));
    spell_decimal(&spelled, (struct slice){digits, length}, length > 0 ? point : 1);
    *out = (struct datum){.kind = DATUM_DECIMAL, .text = buffer_move(&spelled, arena)};
    return true;
}

/* The bit fields are in UTC whatever the offset. Nanoseconds lie elsewhere, and are dropped. */
static bool read_time(struct slice bytes, const struct datum *offset, struct datum *out) {
    struct decoder fields = {.rest = bytes};
    uint64_t date, clock, excess = 0;
    int64_t length, east;
    if (!decoder_take_little_endian(&fields, 4, &date) || date >> 31 == 0 ||
        !decoder_take_little_endian(&fields, 4, &clock))
        return false;
    if (fields.rest.length > 0 &&
        !(marshal_take_long(&fields, &length) && length >= 0 && length <= 8 &&
          decoder_take_little_endian(&fields, (size_t)length, &excess) && excess <= LAST_YEAR))
        return false;
    const int held = (int)(date >> 14 & MARSHAL_YEAR_MASK);
    const struct civil_time time = {.year = MARSHAL_FIRST_YEAR + held +
                                            (held == 0 ? -(int)excess : (int)excess),
                                    .month = (int)(date >> 10 & 15) + 1,
                                    .day = (int)(date >> 5 & 31),
                                    .hour = (int)(date & 31),
                                    .minute = (int)(clock >> 26),
                                    .second = (int)(clock >> 20 & 63),
                                    .micro = (int)(clock & 0xfffff)};
    if (time.year > LAST_YEAR)
        return false;
    *out = (struct datum){.kind = DATUM_INSTANT,
                          .micros = civil_to_micros(time),
                          .offset = is_within(offset, 86400, &east) ? (int32_t)east : 0};
    return true;
}

static bool read_time_with_zone(const struct datum *fields, struct datum *out) {
    if (fields->count != 3 || fields->items[0].kind != DATUM_INSTANT ||
        fields->items[2].kind != DATUM_INSTANT)
        return false;
    const int64_t utc = fields->items[0].micros,
                  east = fields->items[2].micros / MICROS_A_SECOND - utc / MICROS_A_SECOND;
    *out = (struct datum){.kind = DATUM_INSTANT, .micros = utc, .offset = (int32_t)(east % 86400)};
    return true;
}

/* The Julian calendar's date for that day. Its years are counted from March of 4801 BC here. */
static struct civil_time julian_date(int64_t julian_day) {
    const int days = (int)julian_day + 32082, year = (4 * days + 3) / 1461,
              of_year = days - 1461 * year / 4, month = (5 * of_year + 2) / 153;
    return (struct civil_time){.year = year - 4800 + (month >= 10),
                               .month = (month + 2) % 12 + 1,
                               .day = of_year - (153 * month + 2) / 5 + 1};
}

/* The era, the Julian day, seconds and nanoseconds in UTC, the offset, and the day of reform. */
static bool read_date(const struct datum *fields, enum datum_kind kind, struct datum *out) {
    int64_t era, day, seconds, nanos, east;
    const struct datum *at = fields->items;
    if (fields->count != 6 || !is_within(&at[0], 0, &era) ||
        !is_within(&at[1], LAST_JULIAN_DAY, &day) || day < 0 ||
        !is_within(&at[2], 86400, &seconds) || !is_within(&at[3], 1000000000, &nanos) ||
        !is_within(&at[4], 86400, &east) || at[5].kind != DATUM_FLOAT)
        return false;
    const bool is_julian = day < JULIAN_DAY_OF_REFORM && (double)day < at[5].real;
    *out = (struct datum){.kind = kind,
                          .micros = is_julian ? civil_to_micros(julian_date(day))
                                              : (day - JULIAN_DAY_OF_1970) * MICROS_A_DAY};
    if (kind == DATUM_INSTANT) {
        out->micros += seconds * MICROS_A_SECOND + nanos / 1000;
        out->offset = (int32_t)east;
    }
    return true;
}

static bool read_duration(const struct datum *parts, struct datum *out) {
    enum { YEARS, MONTHS, WEEKS, DAYS, HOURS, MINUTES, SECONDS, UNITS };
    static const char *const names[UNITS] = {"years", "months",  "weeks",  "days",
                                             "hours", "minutes", "seconds"};
    int64_t amounts[UNITS] = {0}, micros = 0;
    for (size_t unit = 0; unit < UNITS; unit++) {
        const struct datum *part = datum_get(parts, slice_of(names[unit]));
        if (unit == SECONDS && part != NULL && part->kind == DATUM_FLOAT && fabs(part->real) < 1e9)
            micros = llround(part->real * 1e6);
        else if (part != NULL &&
                 !is_within(part, unit < HOURS ? 1 << 27 : INT32_MAX, &amounts[unit]))
            return false;
    }
    const int64_t seconds = amounts[HOURS] * 3600 + amounts[MINUTES] * 60 + amounts[SECONDS];
    *out = (struct datum){.kind = DATUM_INTERVAL,
                          .micros = seconds * MICROS_A_SECOND + micros,
                          .days = (int32_t)(amounts[WEEKS] * 7 + amounts[DAYS]),
                          .months = (int32_t)(amounts[YEARS] * 12 + amounts[MONTHS])};
    return true;
}

static bool read_known(const struct datum *object, struct arena *arena, struct datum *out) {
    const struct slice name = object->text;
    const struct datum *value = datum_get(object, LITERAL("value")),
                       *parts = datum_get(object, LITERAL("parts"));
    if (slice_equal(name, LITERAL(MARSHAL_DURATION)))
        return parts != NULL && parts->kind == DATUM_MAP && read_duration(parts, out);
    if (value != NULL && value->kind == DATUM_BYTES)
        return slice_equal(name, LITERAL("Time"))
                   ? read_time(value->text, datum_get(object, LITERAL("offset")), out)
                   : slice_equal(name, LITERAL("BigDecimal")) &&
                         read_decimal(value->text, arena, out);
    if (value == NULL || value->kind != DATUM_LIST)
        return false;
    if (slice_equal(name, LITERAL("Date")))
        return read_date(value, DATUM_DATE, out);
    if (slice_equal(name, LITERAL("DateTime")))
        return read_date(value, DATUM_INSTANT, out);
    return slice_equal(name, LITERAL(MARSHAL_TIME_WITH_ZONE)) && read_time_with_zone(value, out);
}

void marshal_simplify(struct datum *object, struct arena *arena) {
    struct datum plain;
    if (read_known(object, arena, &plain))
        *object = plain;
}

bool marshal_is_class_name(const char *name) {
    if (strcmp(name, "Hash") == 0)
        return false;
    for (; isupper((unsigned char)*name); name += strlen("::")) {
        while (isalnum((unsigned char)*name) || *name == '_')
            name++;
        if (strncmp(name, "::", strlen("::")) != 0)
            return *name == '\0';
    }
    return false;
}
