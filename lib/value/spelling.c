#include "value/spelling.h"

#include "value/civil_time.h"

enum { LONGEST_EXPONENT = 9, LONGEST_TIME = 80, MILLI_DIGITS = 3 };

static int value_of(struct slice digits) {
    int value = 0;
    for (size_t i = 0; i < digits.length; i++)
        value = value * 10 + digits.data[i] - '0';
    return value;
}

static struct slice without_last_zeros(struct slice digits) {
    while (digits.length > 0 && digits.data[digits.length - 1] == '0')
        digits.length--;
    return digits;
}

bool number_read(struct slice rest, struct number *out) {
    *out = (struct number){.is_negative = slice_accept(&rest, '-')};
    out->whole = slice_take_digits(&rest, SIZE_MAX);
    if (out->whole.length == 0)
        return false;
    if (slice_accept(&rest, '.'))
        out->fraction = slice_take_digits(&rest, SIZE_MAX);
    if (slice_accept(&rest, 'e') || slice_accept(&rest, 'E')) {
        const int64_t sign = !slice_accept(&rest, '+') && slice_accept(&rest, '-') ? -1 : 1;
        const struct slice digits = slice_take_digits(&rest, LONGEST_EXPONENT);
        if (digits.length == 0)
            return false;
        out->exponent = sign * value_of(digits);
    }
    out->scale = (int64_t)out->fraction.length - out->exponent;
    out->fraction = without_last_zeros(out->fraction);
    out->exponent += (int64_t)out->whole.length;
    while (slice_accept(out->whole.length > 0 ? &out->whole : &out->fraction, '0'))
        out->exponent--;
    if (out->fraction.length == 0)
        out->whole = without_last_zeros(out->whole);
    out->count = (int64_t)(out->whole.length + out->fraction.length);
    return rest.length == 0;
}

static char digit_at(const struct number *number, int64_t i) {
    const int64_t whole = (int64_t)number->whole.length;
    if (i < 0 || i >= number->count)
        return '0';
    return *(i < whole ? &number->whole.data[i] : &number->fraction.data[i - whole]);
}

void number_add_plain(struct buffer *out, const struct number *number, int64_t places) {
    const int64_t point = number->count > 0 ? number->exponent : 1;
    if (number->is_negative)
        buffer_add_char(out, '-');
    for (int64_t at = MIN(point - 1, 0); at < MAX(number->count, point + places); at++) {
        if (at == point)
            buffer_add_char(out, '.');
        buffer_add_char(out, digit_at(number, at));
    }
}

double number_to_double(struct slice text) {
    SCOPED(buffer) copy = {0};
    buffer_add(&copy, text);
    return strtod(buffer_text(&copy), NULL);
}

bool spelling_same_number(struct slice a, struct slice b) {
    struct number x, y;
    if (!number_read(a, &x) || !number_read(b, &y) || x.count != y.count)
        return false;
    for (int64_t i = 0; i < x.count; i++)
        if (digit_at(&x, i) != digit_at(&y, i))
            return false;
    return x.count == 0 || (x.is_negative == y.is_negative && x.exponent == y.exponent);
}

size_t spelling_significant_digits(struct slice number) {
    struct number read;
    return number_read(number, &read) ? (size_t)read.count : 0;
}

enum zone_style { ZONE_NONE, ZONE_Z, ZONE_NAME, ZONE_HOURS, ZONE_COMPACT, ZONE_COLON };

struct written_time {
    int64_t second; /* since 1970 */
    char separator; /* between the date and the clock; 0 for a date alone */
    struct slice fraction;
    enum zone_style zone;
    int offset_minutes;
};

static bool take_part(struct slice *rest, size_t width, int *value) {
    const struct slice digits = slice_take_digits(rest, width);
    *value = value_of(digits);
    return digits.length == width;
}

static bool read_zone(struct slice rest, struct written_time *out) {
    slice_accept(&rest, ' ');
    out->zone = slice_equal(rest, LITERAL("Z"))     ? ZONE_Z
                : slice_equal(rest, LITERAL("UTC")) ? ZONE_NAME
                                                    : ZONE_NONE;
    if (rest.length == 0 || out->zone != ZONE_NONE)
        return true;
    int hours, minutes = 0;
    const bool is_west = slice_accept(&rest, '-');
    if (!(is_west || slice_accept(&rest, '+')) || !take_part(&rest, 2, &hours))
        return false;
    out->zone = rest.length == 0           ? ZONE_HOURS
                : slice_accept(&rest, ':') ? ZONE_COLON
                                           : ZONE_COMPACT;
    const bool ok = out->zone == ZONE_HOURS || take_part(&rest, 2, &minutes);
    out->offset_minutes = (hours * 60 + minutes) * (is_west ? -1 : 1);
    return ok && rest.length == 0;
}

/* ISO 8601, and its relatives with a space for the T. */
static bool read_time(struct slice rest, struct written_time *out) {
    struct civil_time time = {0};
    *out = (struct written_time){0};
    if (!take_part(&rest, 4, &time.year) || !slice_accept(&rest, '-') ||
        !take_part(&rest, 2, &time.month) || !slice_accept(&rest, '-') ||
        !take_part(&rest, 2, &time.day) || time.month < 1 || time.month > 12)
        return false;
    if (rest.length > 0) {
        out->separator = rest.data[0];
        if (!(slice_accept(&rest, 'T') || slice_accept(&rest, ' ')) ||
            !take_part(&rest, 2, &time.hour) || !slice_accept(&rest, ':') ||
            !take_part(&rest, 2, &time.minute) ||
            (slice_accept(&rest, ':') && !take_part(&rest, 2, &time.second)))
            return false;
        if (slice_accept(&rest, '.'))
            out->fraction = slice_take_digits(&rest, SIZE_MAX);
        if (!read_zone(rest, out))
            return false;
    }
    out->second = civil_to_micros(time) / MICROS_A_SECOND - (int64_t)out->offset_minutes * 60;
    return true;
}

/* One writer may give Z in winter and +01:00 in summer, or +05 in one year and +05:30 in another.
 */
static bool is_short_for(const struct written_time *brief, const struct written_time *full) {
    return (brief->zone == ZONE_Z && full->offset_minutes != 0) ||
           (brief->zone == ZONE_HOURS && full->offset_minutes % 60 != 0);
}

/* Writers drop a fraction's last zeros one by one, three by three, all together or never. */
static bool is_padded_unlike(struct slice padded, struct slice other) {
    const size_t needed = without_last_zeros(padded).length;
    return needed < padded.length && other.length != padded.length &&
           (needed == 0 || other.length % MILLI_DIGITS != 0);
}

static bool is_cut_from(struct slice cut, struct slice whole) {
    return cut.length >= MILLI_DIGITS && slice_starts(whole, cut);
}

static bool times_differ(const struct written_time *a, const struct written_time *b) {
    if (a->separator != b->separator ||
        (a->zone != b->zone && !is_short_for(a, b) && !is_short_for(b, a)) ||
        (a->zone == ZONE_NONE) != (b->zone == ZONE_NONE) ||
        is_padded_unlike(a->fraction, b->fraction) || is_padded_unlike(b->fraction, a->fraction))
        return true;
    return a->second == b->second &&
           (slice_equal(without_last_zeros(a->fraction), without_last_zeros(b->fraction)) ||
            is_cut_from(a->fraction, b->fraction) || is_cut_from(b->fraction, a->fraction));
}

/* Unix seconds or milliseconds, or a year and a clock as in Thu, 01 Jan 2026 00:00:00 GMT. */
static bool is_other_kind_of_time(struct slice text) {
    bool has_year = false, has_clock = false;
    int part;
    for (struct slice rest = text; rest.length > 0 && text.length <= LONGEST_TIME;) {
        const size_t digits = slice_take_digits(&rest, SIZE_MAX).length;
        if (digits == text.length)
            return digits == 10 || digits == 13;
        has_year |= digits == 4;
        has_clock |= digits == 2 && slice_accept(&rest, ':') && take_part(&rest, 2, &part) &&
                     slice_accept(&rest, ':');
        if (digits == 0)
            rest = slice_from(rest, 1);
    }
    return has_year && has_clock;
}

/* 1 for true, 0 for false, and -1 for any other text. */
static int truth_of(struct slice text) {
    static const char *const words[] = {"f", "t", "false", "true", "False", "True", "0", "1"};
    for (size_t i = 0; i < LENGTH(words); i++)
        if (slice_equal(text, slice_of(words[i])))
            return (int)(i % 2);
    return -1;
}

static bool has_point(struct slice text) {
    return memchr(text.data, '.', text.length) != NULL;
}

bool spelling_differs(struct slice a, struct slice b) {
    struct written_time x, y;
    const bool a_is_time = read_time(a, &x), b_is_time = read_time(b, &y);
    if (a_is_time && b_is_time)
        return times_differ(&x, &y);
    if (a_is_time || b_is_time)
        return (a_is_time ? x : y).separator != 0 && is_other_kind_of_time(a_is_time ? b : a);
    /* Without a point, 007 and 7 are more likely two codes. */
    return (spelling_same_number(a, b) && (has_point(a) || has_point(b))) ||
           (truth_of(a) >= 0 && truth_of(a) == truth_of(b));
}
