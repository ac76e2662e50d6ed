/* The types of psycopg 3. psycopg2 differs in bytea, for which it gives a memoryview that cannot be
 * pickled, and in uuid, which it leaves as text unless asked, as Django does. */
#include "value/driver.h"
#include "value/formats/pickle.h"

/* PostgreSQL spells 1.0 as 1, which JSON would turn into an integer. */
static struct datum read_float(const struct cell *cell) {
    const struct slice spelling =
        slice_find(cell->text, LITERAL(".")) != NULL ? cell->text : LITERAL("");
    return (struct datum){DATUM_FLOAT, .text = spelling, .real = cell_as(cell, CELL_FLOAT8).real};
}

/* A timedelta has no months: the driver counts 365 days for a year, and 30 for a month. It holds
 * less than a day in `micros`, and never less than 0. */
static struct datum read_interval(const struct cell *cell) {
    const struct datum span = cell_as(cell, CELL_INTERVAL);
    const int64_t months = span.months, days = months / 12 * 365 + months % 12 * 30 + span.days +
                                               floor_divide(span.micros, MICROS_A_DAY);
    if (llabs(days) > PICKLE_MAX_DAYS)
        return cell_refuse(cell, "Python's timedelta", "");
    return (struct datum){DATUM_INTERVAL, .days = (int32_t)days,
                          .micros = (span.micros % MICROS_A_DAY + MICROS_A_DAY) % MICROS_A_DAY};
}

const struct driver psycopg_driver = {
    .formats = ONE_OF(FORMAT_PICKLE),
    .readers = {
        [CELL_FLOAT4] = read_float, [CELL_FLOAT8] = read_float, [CELL_INTERVAL] = read_interval}};
