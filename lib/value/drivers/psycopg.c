/* The types of psycopg 3. psycopg2 differs in bytea, for which it gives a memoryview that cannot be
 * pickled, and in uuid, which it leaves as text unless asked, as Django does. */
#include "base/text.h"
#include "value/civil_time.h"
#include "value/driver.h"
#include "value/formats/pickle.h"

/* PostgreSQL spells 1.0 as 1, which JSON would turn into an integer. */
static bool read_float(struct slice text, struct arena *arena, struct datum *out,
                       struct error *why) {
    const bool ok = cell_as_float(text, arena, out, why);
    out->bits = 0;
    if (memchr(text.data, '.', text.length) == NULL)
        out->text.length = 0;
    return ok;
}

/* A timedelta has no months: the driver counts 365 days for a year, and 30 for a month. */
static bool read_interval(struct slice text, struct arena *arena, struct datum *out,
                          struct error *why) {
    if (!cell_as_interval(text, arena, out, why))
        return false;
    const int64_t months = out->months, days = months / 12 * 365 + months % 12 * 30 + out->days +
                                               floor_divide(out->micros, MICROS_A_DAY);
    *out = (struct datum){DATUM_INTERVAL, .days = (int32_t)days,
                          .micros = (out->micros % MICROS_A_DAY + MICROS_A_DAY) % MICROS_A_DAY};
    return llabs(days) <= PICKLE_MAX_DAYS ||
           failure(why, ERROR_FAILED, "Python's timedelta cannot hold %s", show_quoted(text).text);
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
