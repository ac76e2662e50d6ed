/* The .NET types that Npgsql returns, spelled as System.Text.Json spells them. */
#include "value/driver.h"

/* Room for the longest of the spellings below. A buffer over it never has to grow. */
enum { SPELLING_ROOM = 64 };
static const char ADVICE[] = "; round it, or cast it to text";

/* A decimal is a number of 96 bits, with at most 28 of its digits after the point. */
static struct datum read_decimal(const struct cell *cell) {
    struct slice fraction = cell->text;
    slice_split(&fraction, '.');
    SCOPED(buffer) bits = {0};
    const bool may_fit =
        number_is_finite(cell->text) && fraction.length <= 28 && cell->text.length <= SPELLING_ROOM;
    if (may_fit && cell->text.length > 28)
        big_integer_add_magnitude(&bits, cell->text, LOWEST_BYTE_FIRST);
    return may_fit && bits.length <= 96 / 8 ? cell_as(cell, CELL_NUMERIC)
                                            : cell_refuse(cell, "a .NET decimal", ADVICE);
}

static struct datum read_base64(const struct cell *cell) {
    const struct slice bytes = cell_as(cell, CELL_BYTEA).text;
    struct buffer encoded = buffer_in_arena(cell->arena, base64_room(bytes.length));
    base64_encode(bytes, &encoded);
    return datum_text(buffer_slice(&encoded));
}

/* A DateTime's fraction has no trailing zeros, and one in UTC ends in Z. */
static struct datum read_moment(const struct cell *cell) {
    const struct datum moment = cell_as(cell, cell->type);
    const struct civil_time time = civil_from_micros(moment.micros);
    if (time.year < 1 || time.year > 9999)
        return cell_refuse(cell, "a .NET DateTime", ADVICE);
    struct buffer spelled = buffer_in_arena(cell->arena, SPELLING_ROOM);
    int digits = 6;
    for (int rest = time.micro; digits > 0 && rest % 10 == 0; rest /= 10)
        digits--;
    datum_add_iso_time(&spelled, &moment, digits);
    return datum_text(buffer_slice(&spelled));
}

/* A TimeSpan counts tenths of a microsecond, and has no months. It is spelled
 * "-2.03:00:00.5000000", without the days or the fraction where they are zero. */
static struct datum read_span(const struct cell *cell) {
    int64_t ticks;
    if (!interval_count_units(cell_as(cell, cell->type), 10, &ticks))
        return cell_refuse(cell, "a .NET TimeSpan", ADVICE);
    struct buffer spelled = buffer_in_arena(cell->arena, SPELLING_ROOM);
    const int64_t size = llabs(ticks / 10);
    if (ticks < 0)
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

const struct driver npgsql_driver = {.formats = ONE_OF(FORMAT_JSON),
                                     .text_types = ONE_OF(CELL_UUID) | ONE_OF(CELL_JSON),
                                     .readers = {[CELL_NUMERIC] = read_decimal,
                                                 [CELL_BYTEA] = read_base64,
                                                 [CELL_DATE] = read_moment,
                                                 [CELL_TIME] = read_span,
                                                 [CELL_TIMESTAMP] = read_moment,
                                                 [CELL_TIMESTAMPTZ] = read_moment,
                                                 [CELL_INTERVAL] = read_span}};
