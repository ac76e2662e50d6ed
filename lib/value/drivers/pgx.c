/* The fields of a Go struct that pgx scans a row into. A numeric and a time of day stay strings,
 * since Go has no type for them. */
#include "value/driver.h"

#include <math.h>

/* A time.Duration counts nanoseconds. */
static struct datum read_duration(const struct cell *cell) {
    int64_t nanos;
    if (!interval_count_units(cell_as(cell, CELL_INTERVAL), 1000, &nanos))
        return cell_refuse(cell, "a time.Duration", "; cast it to text");
    return (struct datum){DATUM_INTEGER, 64, .text = datum_integer(nanos, cell->arena).text};
}

/* encoding/json makes a float64 of every number, and fails beyond its range. */
static struct datum with_floats(struct datum datum, struct cell cell) {
    for (size_t i = 0; datum.kind >= DATUM_LIST && i < datum.count; i++)
        datum.items[i] = with_floats(datum.items[i], cell);
    if (datum.kind != DATUM_INTEGER && datum.kind != DATUM_FLOAT)
        return datum;
    cell.text = datum.text;
    datum = cell_as(&cell, CELL_FLOAT8);
    return isfinite(datum.real) ? datum : cell_refuse(&cell, "a float64", "");
}

static struct datum read_json(const struct cell *cell) {
    return with_floats(cell_as(cell, CELL_JSON), *cell);
}

const struct driver pgx_driver = {
    .formats = ONE_OF(FORMAT_MSGPACK),
    .text_types = ONE_OF(CELL_NUMERIC) | ONE_OF(CELL_TIME),
    .readers = {[CELL_INTERVAL] = read_duration, [CELL_JSON] = read_json}};
