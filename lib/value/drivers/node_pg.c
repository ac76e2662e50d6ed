/* The types of node-postgres, as JSON.stringify shows them in a process whose time zone is UTC. */
#include "base/text.h"
#include "value/civil_time.h"
#include "value/driver.h"
#include "value/javascript.h"

#include <inttypes.h>

static bool read_float(struct slice text, struct arena *arena, struct datum *out,
                       struct error *why) {
    (void)why;
    *out = javascript_number(text, true, arena);
    return true;
}

static bool read_rounded_decimal(struct slice text, struct arena *arena, struct datum *out,
                                 struct error *why) {
    (void)why;
    *out = javascript_number(text, false, arena);
    return true;
}

static bool read_json(struct slice text, struct arena *arena, struct datum *out,
                      struct error *why) {
    if (!cell_as_json(text, arena, out, why))
        return false;
    javascript_adopt(out, arena);
    return true;
}

/* Nearly every time is in UTC already and has a year of four digits, so its text can be copied. */
static bool copy_utc_time(struct slice text, struct arena *arena, struct datum *out) {
    static const char pattern[] = "YYYY-MM-DDThh:mm:ss.000Z";
    if (text.length < strlen("YYYY-MM-DD hh:mm:ss+00") || text.data[strlen("YYYY")] != '-' ||
        !slice_equal(slice_from(text, text.length - strlen("+00")), LITERAL("+00")))
        return false;
    char *iso = arena_copy(arena, pattern, strlen(pattern));
    memcpy(iso, text.data, MIN(text.length - strlen("+00"), strlen(pattern) - strlen("Z")));
    iso[strlen("YYYY-MM-DD")] = 'T';
    *out = datum_text((struct slice){iso, strlen(pattern)});
    return true;
}

/* Dates and times of all three types become a Date, which drops the microseconds. */
static bool read_date(struct slice text, struct arena *arena, struct datum *out,
                      struct error *why) {
    static const int64_t latest_date = 100000000 * MICROS_A_DAY;
    if (copy_utc_time(text, arena, out))
        return true;
    if (!cell_as_instant(text, arena, out, why) || out->micros > latest_date)
        return failure(why, ERROR_FAILED, "node-pg takes dates from the year 1 to 275760, not %s",
                       show_quoted(text).text);
    const struct civil_time time = civil_from_micros(out->micros);
    /* The buffer lies in the arena, and is too large ever to grow. */
    enum { ROOM = sizeof "+0YYYYY-MM-DDThh:mm:ss.uuuuuuZ" };
    struct buffer iso = {.data = arena_allocate(arena, ROOM, 1), .capacity = ROOM};
    if (time.year > 9999)
        buffer_add(&iso, time.year > 99999 ? LITERAL("+") : LITERAL("+0"));
    civil_add_date(&iso, time);
    buffer_add_char(&iso, 'T');
    civil_add_clock(&iso, time, 3);
    buffer_add_char(&iso, 'Z');
    *out = datum_text(buffer_slice(&iso));
    return true;
}

static void add_property(struct datum *object, const char *name, struct datum value,
                         struct arena *arena) {
    datum_append(object, datum_text(slice_of(name)), arena);
    datum_append(object, value, arena);
}

/* An object with the parts that are not zero. */
static bool read_interval(struct slice text, struct arena *arena, struct datum *out,
                          struct error *why) {
    struct datum span;
    if (!cell_as_interval(text, arena, &span, why))
        return false;
    const int64_t seconds = span.micros / MICROS_A_SECOND, micros = span.micros % MICROS_A_SECOND;
    const struct {
        const char *name;
        int64_t amount;
    } parts[] = {
        {"years", span.months / 12}, {"months", span.months % 12},   {"days", span.days},
        {"hours", seconds / 3600},   {"minutes", seconds / 60 % 60}, {"seconds", seconds % 60}};
    *out = (struct datum){.kind = DATUM_MAP};
    for (size_t i = 0; i < LENGTH(parts); i++)
        if (parts[i].amount != 0)
            add_property(out, parts[i].name, datum_integer(parts[i].amount, arena), arena);
    if (micros != 0)
        add_property(out, "milliseconds",
                     javascript_number(slice_of(show("%" PRId64 "e-3", micros).text), true, arena),
                     arena);
    return true;
}

/* A point is "(1,2)", and a circle "<(1,2),3>". */
static bool read_shape(struct slice text, struct arena *arena, struct datum *out,
                       struct error *why) {
    (void)why;
    *out = (struct datum){.kind = DATUM_MAP};
    slice_split(&text, '(');
    add_property(out, "x", javascript_number(slice_split(&text, ','), true, arena), arena);
    add_property(out, "y", javascript_number(slice_split(&text, ')'), true, arena), arena);
    slice_split(&text, ',');
    if (text.length > 0)
        add_property(out, "radius", javascript_number(slice_split(&text, '>'), true, arena), arena);
    return true;
}

static const struct own_type own_types[] = {
    {26, {.read = cell_as_integer}},                     /* oid */
    {1028, {.read = cell_as_integer, .is_array = true}}, /* oid[] */
    {600, {.read = read_shape}},                         /* point */
    {1017, {.read = read_shape, .is_array = true}},      /* point[] */
    {718, {.read = read_shape}},                         /* circle */
    {651, {.is_array = true}},                           /* cidr[] */
    {791, {.is_array = true}},                           /* money[] */
    {1008, {.is_array = true}},                          /* regproc[] */
    {1040, {.is_array = true}},                          /* macaddr[] */
    {1041, {.is_array = true}},                          /* inet[] */
    {1270, {.is_array = true}},                          /* timetz[] */
    {3907, {.is_array = true}},                          /* numrange[] */
    {1003, {.is_array = false}},                         /* name[] */
    {0}};

const struct driver node_pg_driver = {.formats = ONE_OF(FORMAT_JSON),
                                      .readers = {[CELL_BOOLEAN] = cell_as_boolean,
                                                  [CELL_INT2] = cell_as_integer,
                                                  [CELL_INT4] = cell_as_integer,
                                                  [CELL_FLOAT4] = read_float,
                                                  [CELL_FLOAT8] = read_float,
                                                  [CELL_BYTEA] = cell_as_bytes,
                                                  [CELL_DATE] = read_date,
                                                  [CELL_TIMESTAMP] = read_date,
                                                  [CELL_TIMESTAMPTZ] = read_date,
                                                  [CELL_INTERVAL] = read_interval,
                                                  [CELL_JSON] = read_json},
                                      .element_readers = {[CELL_NUMERIC] = read_rounded_decimal},
                                      .own_types = own_types};
