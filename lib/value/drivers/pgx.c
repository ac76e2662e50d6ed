/* The fields of a Go struct that pgx scans a row into. A numeric and a time of day stay strings,
 * since Go has no type for them. */
#include "base/text.h"
#include "value/civil_time.h"
#include "value/driver.h"

#include <math.h>

/* A time.Duration counts nanoseconds. */
static bool read_duration(struct slice text, struct arena *arena, struct datum *out,
                          struct error *why) {
    int64_t total;
    if (!cell_as_interval(text, arena, out, why))
        return false;
    if (out->months != 0 || __builtin_mul_overflow(out->days, MICROS_A_DAY, &total) ||
        __builtin_add_overflow(total, out->micros, &total) ||
        __builtin_mul_overflow(total, 1000, &total))
        return failure(why, ERROR_FAILED, "a time.Duration cannot hold %s; cast it to text",
                       show_quoted(text).text);
    *out = datum_integer(total, arena);
    out->bits = 64;
    return true;
}

/* encoding/json makes a float64 of every number, and fails beyond its range. */
static bool make_numbers_floats(struct datum *datum, struct arena *arena, struct error *why) {
    if (datum->kind == DATUM_INTEGER || datum->kind == DATUM_FLOAT) {
        datum->bits = 64;
        return cell_as_float(datum->text, arena, datum, why) &&
               (isfinite(datum->real) || failure(why, ERROR_FAILED, "a float64 cannot hold %s",
                                                 show_quoted(datum->text).text));
    }
    for (size_t i = 0; datum->kind >= DATUM_LIST && i < datum->count; i++)
        if (!make_numbers_floats(&datum->items[i], arena, why))
            return false;
    return true;
}

static bool read_json(struct slice text, struct arena *arena, struct datum *out,
                      struct error *why) {
    return cell_as_json(text, arena, out, why) && make_numbers_floats(out, arena, why);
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
