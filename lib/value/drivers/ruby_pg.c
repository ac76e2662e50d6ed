/* What Active Record's `attributes` holds for a row, in an application whose time zone is UTC. */
#include "value/civil_time.h"
#include "value/driver.h"

#include <math.h>

/* An infinite date or time is a Float. */
static bool read_infinity(struct cell *cell) {
    const double real = cell->text.data[0] == '-' ? -HUGE_VAL : HUGE_VAL;
    return slice_find(cell->text, LITERAL("infinity")) != NULL &&
           cell_give(cell, (struct datum){DATUM_FLOAT, .real = real});
}

static bool read_date(struct cell *cell) {
    return read_infinity(cell) || cell_as_date(cell);
}

/* A timestamp without a zone counts as UTC. */
static bool read_instant(struct cell *cell) {
    return read_infinity(cell) || cell_as_instant(cell);
}

/* Ruby has no time of day, so Active Record puts it on the first day of 2000. */
static bool read_time(struct cell *cell) {
    if (!cell_as_time(cell))
        return false;
    cell->value.kind = DATUM_INSTANT;
    cell->value.micros += civil_to_micros((struct civil_time){.year = 2000, .month = 1, .day = 1});
    return true;
}

const struct driver ruby_pg_driver = {.formats = ONE_OF(FORMAT_MARSHAL),
                                      .readers = {[CELL_INT8] = cell_as_integer,
                                                  [CELL_FLOAT4] = cell_as_float,
                                                  [CELL_FLOAT8] = cell_as_float,
                                                  [CELL_NUMERIC] = cell_as_decimal,
                                                  [CELL_BYTEA] = cell_as_bytes,
                                                  [CELL_DATE] = read_date,
                                                  [CELL_TIME] = read_time,
                                                  [CELL_TIMESTAMP] = read_instant,
                                                  [CELL_TIMESTAMPTZ] = read_instant,
                                                  [CELL_INTERVAL] = cell_as_interval,
                                                  [CELL_JSON] = cell_as_json}};
