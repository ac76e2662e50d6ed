/* The .NET types that Npgsql returns, spelled as System.Text.Json spells them. */
#include "base/text.h"
#include "value/civil_time.h"
#include "value/driver.h"

#include <ctype.h>

/* Room for the longest of the spellings below. A buffer over it never has to grow. */
enum { SPELLING_ROOM = 64 };
static const char ADVICE[] = "; round it, or cast it to text";

/* A decimal is a number of 96 bits, with at most 28 of its digits after the point. */
static bool read_decimal(struct cell *cell) {
    const struct slice largest = LITERAL("79228162514264337593543950335");
    char digits[SPELLING_ROOM];
    size_t count = 0;
    for (size_t i = 0; i < cell->text.length && count < sizeof digits; i++)
        if (isdigit((unsigned char)cell->text.data[i]) && (count > 0 || cell->text.data[i] != '0'))
            digits[count++] = cell->text.data[i];
    struct slice fraction = cell->text;
    slice_split(&fraction, '.');
    if (!isdigit((unsigned char)cell->text.data[cell->text.length - 1]) || fraction.length > 28 ||
        count > largest.length ||
        (count == largest.length && memcmp(digits, largest.data, count) > 0))
        return cell_refuse(cell, "a .NET decimal", ADVICE);
    return cell_as_decimal(cell);
}

static bool read_base64(struct cell *cell) {
    cell_as_bytes(cell);
    struct buffer encoded = buffer_in_arena(cell->arena, base64_room(cell->value.text.length));
    base64_encode(cell->value.text, &encoded);
    return cell_give(cell, datum_text(buffer_slice(&encoded)));
}

/* A DateTime's fraction has no trailing zeros, and one in UTC ends in Z. */
static bool spell_moment(struct cell *cell) {
    const struct civil_time time = civil_from_micros(cell->value.micros);
    if (time.year < 1 || time.year > 9999)
        return cell_refuse(cell, "a .NET DateTime", ADVICE);
    struct buffer spelled = buffer_in_arena(cell->arena, SPELLING_ROOM);
    int digits = 6;
    for (int rest = time.micro; digits > 0 && rest % 10 == 0; rest /= 10)
        digits--;
    datum_add_iso_time(&spelled, &cell->value, digits);
    return cell_give(cell, datum_text(buffer_slice(&spelled)));
}

static bool read_date(struct cell *cell) {
    return cell_as_date(cell) && spell_moment(cell);
}

static bool read_timestamp(struct cell *cell) {
    return cell_as_timestamp(cell) && spell_moment(cell);
}

static bool read_instant(struct cell *cell) {
    return cell_as_instant(cell) && spell_moment(cell);
}

/* "-2.03:00:00.5000000", without the days or the fraction where they are zero. */
static struct datum spell_span(int64_t micros, struct arena *arena) {
    struct buffer spelled = buffer_in_arena(arena, SPELLING_ROOM);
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

static bool read_time(struct cell *cell) {
    return cell_as_time(cell) && cell_give(cell, spell_span(cell->value.micros, cell->arena));
}

/* A TimeSpan counts tenths of a microsecond, and has no months. */
static bool read_interval(struct cell *cell) {
    int64_t ticks;
    if (!cell_as_interval(cell))
        return false;
    return cell_count_units(cell, 10, &ticks) ? cell_give(cell, spell_span(ticks / 10, cell->arena))
                                              : cell_refuse(cell, "a .NET TimeSpan", ADVICE);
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
