/* The types of psycopg 3. psycopg2 differs in bytea, for which it gives a memoryview that cannot be
 * pickled, and in uuid, which it leaves as text unless asked, as Django does. */
#include "base/text.h"
#include "value/civil_time.h"
#include "value/driver.h"
#include "value/formats/pickle.h"

/* PostgreSQL spells 1.0 as 1, which JSON would turn into an integer. */
static bool read_float(struct cell *cell) {
    const bool ok = cell_as_float(cell);
    cell->value.bits = 0;
    if (memchr(cell->text.data, '.', cell->text.length) == NULL)
        cell->value.text.length = 0;
    return ok;
}

/* A timedelta has no months: the driver counts 365 days for a year, and 30 for a month. */
static bool read_interval(struct cell *cell) {
    if (!cell_as_interval(cell))
        return false;
    const int64_t months = cell->value.months,
                  days = months / 12 * 365 + months % 12 * 30 + cell->value.days +
                         floor_divide(cell->value.micros, MICROS_A_DAY);
    cell->value =
        (struct datum){DATUM_INTERVAL, .days = (int32_t)days,
                       .micros = (cell->value.micros % MICROS_A_DAY + MICROS_A_DAY) % MICROS_A_DAY};
    return llabs(days) <= PICKLE_MAX_DAYS || cell_refuse(cell, "Python's timedelta", "");
}

const struct driver psycopg_driver = {.formats = ONE_OF(FORMAT_PICKLE),
                                      .readers = {[CELL_INT8] = cell_as_integer,
                                                  [CELL_FLOAT4] = read_float,
                                                  [CELL_FLOAT8] = read_float,
                                                  [CELL_NUMERIC] = cell_as_decimal,
                                                  [CELL_UUID] = cell_as_uuid,
                                                  [CELL_BYTEA] = cell_as_bytes,
                                                  [CELL_DATE] = cell_as_date,
                                                  [CELL_TIME] = cell_as_time,
                                                  [CELL_TIMESTAMP] = cell_as_timestamp,
                                                  [CELL_TIMESTAMPTZ] = cell_as_instant,
                                                  [CELL_INTERVAL] = read_interval,
                                                  [CELL_JSON] = cell_as_json}};
