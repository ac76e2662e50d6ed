/* The .NET types that Npgsql returns, spelled as System.Text.Json spells them. */
#include "base/text.h"
#include "value/civil_time.h"
#include "value/driver.h"

#include <ctype.h>

/* Room for the longest of the spellings below. A buffer over it never has to grow. */
enum { SPELLING_ROOM = 64 };

static struct buffer spelling_in(struct arena *arena) {
    return (struct buffer){arena_allocate(arena, SPELLING_ROOM, 1), 0, SPELLING_ROOM};
}

static bool refuse(const char *type, struct slice text, struct error *why) {
    return failure(why, ERROR_FAILED, "a .NET %s cannot hold %s; round it, or cast it to text",
                   type, show_quoted(text).text);
}

/* A decimal is a number of 96 bits, with at most 28 of its digits after the point. */
static bool read_decimal(struct slice text, struct arena *arena, struct datum *out,
                         struct error *why) {
    const struct slice largest = LITERAL("79228162514264337593543950335");
    char digits[SPELLING_ROOM];
    size_t count = 0;
    for (size_t i = 0; i < text.length && count < sizeof digits; i++)
        if (isdigit((unsigned char)text.data[i]) && (count > 0 || text.data[i] != '0'))
            digits[count++] = text.data[i];
    struct slice fraction = text;
    slice_split(&fraction, '.');
    if (!isdigit((unsigned char)text.data[text.length - 1]) || fraction.length > 28 ||
        count > largest.length ||
        (count == largest.length && memcmp(digits, largest.data, count) > 0))
        return refuse("decimal", text, why);
    return cell_as_decimal(text, arena, out, why);
}

static bool read_base64(struct slice text, struct arena *arena, struct datum *out,
                        struct error *why) {
    cell_as_bytes(text, arena, out, why);
    const size_t room = base64_room(out->text.length);
    struct buffer encoded = {.data = arena_allocate(arena, room, 1), .capacity = room};
    base64_encode(out->text, &encoded);
    *out = datum_text(buffer_slice(&encoded));
    return true;
}

/* A DateTime's fraction has no trailing zeros, and one in UTC ends in Z. */
static bool spell_moment(struct slice text, struct arena *arena, struct datum *moment,
                         struct error *why) {
    const struct civil_time time = civil_from_micros(moment->micros);
    if (time.year < 1 || time.year > 9999)
        return refuse("DateTime", text, why);
    struct buffer spelled = spelling_in(arena);
    int digits = 6;
    for (int rest = time.micro; digits > 0 && rest % 10 == 0; rest /= 10)
        digits--;
    datum_add_iso_time(&spelled, moment, digits);
    *moment = datum_text(buffer_slice(&spelled));
    return true;
}

static bool read_date(struct slice text, struct arena *arena, struct datum *out,
                      struct error *why) {
    return cell_as_date(text, arena, out, why) && spell_moment(text, arena, out, why);
}

static bool read_timestamp(struct slice text, struct arena *arena, struct datum *out,
                           struct error *why) {
    return cell_as_timestamp(text, arena, out, why) && spell_moment(text, arena, out, why);
}

static bool read_instant(struct slice text, struct arena *arena, struct datum *out,
                         struct error *why) {
    return cell_as_instant(text, arena, out, why) && spell_moment(text, arena, out, why);
}

/* "-2.03:00:00.5000000", without the days or the fraction where they are zero. */
static struct datum spell_span(int64_t micros, struct arena *arena) {
    struct buffer spelled = spelling_in(arena);
    const int64_t size = llabs(micros);
    if (micros < 0)
        buffer_add_char(&spelled, '-');
    if (size >= MICROS_A_DAY) {
        buffer_add_number(&spelled, (uint64_t)(size / MICROS_A_DAY));
        buffer_add_char(&spelled, '.');
    }
    const struct civil_time clock = civil_from_micros(size % MICROS_A_DAY);
    civil_add_clock(&spelled, clock, clock.micro > 0 ? 6 : 0);
    if (clock.micro > 0)
        buffer_add_char(&spelled, '0');
    return datum_text(buffer_slice(&spelled));
}

static bool read_time(struct slice text, struct arena *arena, struct datum *out,
                      struct error *why) {
    if (!cell_as_time(text, arena, out, why))
        return false;
    *out = spell_span(out->micros, arena);
    return true;
}

/* A TimeSpan counts tenths of a microsecond, and has no months. */
static bool read_interval(struct slice text, struct arena *arena, struct datum *out,
                          struct error *why) {
    int64_t micros, ticks;
    if (!cell_as_interval(text, arena, out, why))
        return false;
    if (out->months != 0 || __builtin_mul_overflow(out->days, MICROS_A_DAY, &micros) ||
        __builtin_add_overflow(micros, out->micros, &micros) ||
        __builtin_mul_overflow(micros, 10, &ticks))
        return refuse("TimeSpan", text, why);
    *out = spell_span(micros, arena);
    return true;
}

const struct driver npgsql_driver = {.formats = ONE_OF(FORMAT_JSON),
                                     .readers = {[CELL_INT8] = cell_as_integer,
                                                 [CELL_FLOAT4] = cell_as_float,
                                                 [CELL_FLOAT8] = cell_as_float,
                                                 [CELL_NUMERIC] = read_decimal,
                                                 [CELL_BYTEA] = read_base64,
                                                 [CELL_DATE] = read_date,
                                                 [CELL_TIME] = read_time,
                                                 [CELL_TIMESTAMP] = read_timestamp,
                                                 [CELL_TIMESTAMPTZ] = read_instant,
                                                 [CELL_INTERVAL] = read_interval}};
