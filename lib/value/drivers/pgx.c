/* The fields of a Go struct that pgx scans a row into. A numeric and a time of day stay strings,
 * since Go has no type for them. */
#include "base/text.h"
#include "value/driver.h"

#include <math.h>

/* A time.Duration counts nanoseconds. */
static bool read_duration(struct cell *cell) {
    int64_t nanos;
    if (!cell_as_interval(cell))
        return false;
    if (!cell_count_units(cell, 1000, &nanos))
        return cell_refuse(cell, "a time.Duration", "; cast it to text");
    cell->value = datum_integer(nanos, cell->arena);
    cell->value.bits = 64;
    return true;
}

/* encoding/json makes a float64 of every number, and fails beyond its range. */
static bool make_numbers_floats(struct datum *datum, struct arena *arena, struct error *why) {
    if (datum->kind == DATUM_INTEGER || datum->kind == DATUM_FLOAT) {
        struct cell number = {datum->text, arena, why, {.bits = 64}};
        cell_as_float(&number);
        *datum = number.value;
        return isfinite(datum->real) || cell_refuse(&number, "a float64", "");
    }
    for (size_t i = 0; datum->kind >= DATUM_LIST && i < datum->count; i++)
        if (!make_numbers_floats(&datum->items[i], arena, why))
            return false;
    return true;
}

static bool read_json(struct cell *cell) {
    return cell_as_json(cell) && make_numbers_floats(&cell->value, cell->arena, cell->why);
}

const struct driver pgx_driver = {.formats = ONE_OF(FORMAT_MSGPACK),
                                  .readers = {[CELL_INT8] = cell_as_integer,
                                              [CELL_FLOAT4] = cell_as_float32,
                                              [CELL_FLOAT8] = cell_as_float,
                                              [CELL_UUID] = cell_as_uuid,
                                              [CELL_BYTEA] = cell_as_bytes,
                                              [CELL_DATE] = cell_as_date,
                                              [CELL_TIMESTAMP] = cell_as_timestamp,
                                              [CELL_TIMESTAMPTZ] = cell_as_instant,
                                              [CELL_INTERVAL] = read_duration,
                                              [CELL_JSON] = read_json}};
