#include "value/driver.h"

#include "base/text.h"
#include "value/civil_time.h"
#include "value/formats/json.h"

#include <ctype.h>

bool cell_as_boolean(struct slice text, struct arena *arena, struct datum *out, struct error *why) {
    (void)arena, (void)why;
    out->kind = DATUM_BOOLEAN;
    out->truth = slice_starts(text, LITERAL("t"));
    return true;
}

bool cell_as_integer(struct slice text, struct arena *arena, struct datum *out, struct error *why) {
    (void)arena, (void)why;
    out->kind = DATUM_INTEGER;
    out->text = text;
    return true;
}

bool cell_as_float(struct slice text, struct arena *arena, struct datum *out, struct error *why) {
    (void)why;
    out->kind = DATUM_FLOAT;
    out->text = text;
    out->real = strtod(arena_copy(arena, text.data, text.length), NULL);
    return true;
}

/* Rounding to a double first would now and then give the float next to the right one. */
bool cell_as_float32(struct slice text, struct arena *arena, struct datum *out, struct error *why) {
    (void)why;
    out->kind = DATUM_FLOAT;
    out->text = text;
    out->real = (double)strtof(arena_slice(arena, text).data, NULL);
    return true;
}

bool cell_as_decimal(struct slice text, struct arena *arena, struct datum *out, struct error *why) {
    (void)arena, (void)why;
    *out = (struct datum){.kind = DATUM_DECIMAL, .text = text};
    return true;
}

static struct slice from_hex(struct slice digits, struct arena *arena) {
    char *bytes = arena_allocate(arena, digits.length / 2 + 1, 1);
    size_t length = 0;
    for (size_t at = 0; at + 1 < digits.length; at += 2) {
        at += digits.data[at] == '-';
        bytes[length++] = (char)(hex_value(digits.data[at]) * 16 + hex_value(digits.data[at + 1]));
    }
    return (struct slice){bytes, length};
}

bool cell_as_uuid(struct slice text, struct arena *arena, struct datum *out, struct error *why) {
    (void)why;
    *out = (struct datum){.kind = DATUM_UUID, .text = from_hex(text, arena)};
    return true;
}

bool cell_as_bytes(struct slice text, struct arena *arena, struct datum *out, struct error *why) {
    (void)why;
    *out = (struct datum){.kind = DATUM_BYTES,
                          .text = from_hex(slice_from(text, strlen("\\x")), arena)};
    return true;
}

static int64_t take_number(struct decoder *text) {
    int64_t number = 0;
    for (; text->rest.length > 0 && isdigit((unsigned char)text->rest.data[0]);
         text->rest = slice_from(text->rest, 1))
        number = number * 10 + (text->rest.data[0] - '0');
    return number;
}

/* "09", "09:30" or "09:30:00.25", as seconds and their fraction. */
static int64_t take_clock(struct decoder *text, int64_t *micros) {
    int64_t seconds = take_number(text) * 3600;
    for (int unit = 60; unit > 0 && decoder_accept(text, LITERAL(":")); unit /= 60)
        seconds += take_number(text) * unit;
    *micros = 0;
    if (decoder_accept(text, LITERAL("."))) {
        const char *start = text->rest.data;
        *micros = take_number(text);
        for (ptrdiff_t digits = text->rest.data - start; digits < 6; digits++)
            *micros *= 10;
    }
    return seconds;
}

static int take_sign(struct decoder *text) {
    decoder_accept(text, LITERAL("+"));
    return decoder_accept(text, LITERAL("-")) ? -1 : 1;
}

/* "2026-01-01", perhaps with " 09:30:00.25", and perhaps with "+05:30" after that. */
static bool read_moment(enum datum_kind kind, struct slice cell, struct datum *out,
                        struct error *why) {
    struct decoder text = {.rest = cell};
    struct civil_time date = {.year = (int)take_number(&text)};
    date.month = decoder_accept(&text, LITERAL("-")) ? (int)take_number(&text) : 0;
    date.day = decoder_accept(&text, LITERAL("-")) ? (int)take_number(&text) : 0;
    int64_t seconds = 0, micros = 0, offset = 0, unused;
    if (decoder_accept(&text, LITERAL(" ")))
        seconds = take_clock(&text, &micros);
    const int sign = take_sign(&text);
    offset = sign * take_clock(&text, &unused);
    if (text.rest.length > 0 || date.year == 0 || date.year > 290000)
        return failure(why, ERROR_FAILED, "the driver's dates cannot hold %s",
                       show_quoted(cell).text);
    *out = (struct datum){.kind = kind,
                          .micros =
                              civil_to_micros(date) + (seconds - offset) * MICROS_A_SECOND + micros,
                          .offset = (int32_t)offset};
    return true;
}

bool cell_as_date(struct slice text, struct arena *arena, struct datum *out, struct error *why) {
    (void)arena;
    return read_moment(DATUM_DATE, text, out, why);
}

bool cell_as_timestamp(struct slice text, struct arena *arena, struct datum *out,
                       struct error *why) {
    (void)arena;
    return read_moment(DATUM_TIMESTAMP, text, out, why);
}

bool cell_as_instant(struct slice text, struct arena *arena, struct datum *out, struct error *why) {
    (void)arena;
    return read_moment(DATUM_INSTANT, text, out, why);
}

bool cell_as_time(struct slice text, struct arena *arena, struct datum *out, struct error *why) {
    (void)arena;
    int64_t micros;
    const int64_t seconds = take_clock(&(struct decoder){.rest = text}, &micros);
    *out = (struct datum){.kind = DATUM_TIME, .micros = seconds * MICROS_A_SECOND + micros};
    return out->micros < MICROS_A_DAY ||
           failure(why, ERROR_FAILED, "the driver's times cannot hold 24:00:00");
}

/* "1 year 2 mons -3 days +04:05:06.7", of which any part may be left out. */
bool cell_as_interval(struct slice text, struct arena *arena, struct datum *out,
                      struct error *why) {
    (void)arena;
    *out = (struct datum){.kind = DATUM_INTERVAL};
    if (memmem(text.data, text.length, "inf", 3) != NULL)
        return failure(why, ERROR_FAILED, "the driver's intervals cannot be infinite");
    while (text.length > 0) {
        struct decoder word = {.rest = slice_split(&text, ' ')};
        const int64_t sign = take_sign(&word);
        int64_t micros;
        if (text.length == 0) {
            const int64_t seconds = take_clock(&word, &micros);
            out->micros = sign * seconds * MICROS_A_SECOND + sign * micros;
            break;
        }
        const struct slice unit = slice_split(&text, ' ');
        const int64_t amount = sign * take_number(&word);
        if (slice_starts(unit, LITERAL("day")))
            out->days = (int32_t)amount;
        else
            out->months += (int32_t)(slice_starts(unit, LITERAL("year")) ? amount * 12 : amount);
    }
    return true;
}

bool cell_as_json(struct slice text, struct arena *arena, struct datum *out, struct error *why) {
    return json_read(&(struct decoder){.rest = text, .arena = arena}, out) ||
           failure(why, ERROR_FAILED,
                   "its JSON is nested deeper than %d levels, is too large, or holds half of a "
                   "surrogate pair",
                   DECODE_MAX_DEPTH);
}

extern const struct driver jdbc_driver, node_pg_driver, pgx_driver, npgsql_driver;
extern const struct driver pdo_driver, postgres_driver, psycopg_driver, ruby_pg_driver;

const struct driver *const drivers[DRIVER_COUNT] = {
    [DRIVER_POSTGRES] = &postgres_driver, [DRIVER_RUBY_PG] = &ruby_pg_driver,
    [DRIVER_PSYCOPG] = &psycopg_driver,   [DRIVER_PDO] = &pdo_driver,
    [DRIVER_NODE_PG] = &node_pg_driver,   [DRIVER_JDBC] = &jdbc_driver,
    [DRIVER_PGX] = &pgx_driver,           [DRIVER_NPGSQL] = &npgsql_driver,
};

static const struct {
    uint32_t oid, array_oid;
    enum cell_type type;
    uint8_t bits;
} known_types[] = {
    {16, 1000, CELL_BOOLEAN, 0},     {17, 1001, CELL_BYTEA, 0},
    {19, 1003, CELL_TEXT, 0},        {20, 1016, CELL_INT8, 64},
    {21, 1005, CELL_INT2, 16},       {23, 1007, CELL_INT4, 32},
    {25, 1009, CELL_TEXT, 0},        {114, 199, CELL_JSON, 0},
    {700, 1021, CELL_FLOAT4, 32},    {701, 1022, CELL_FLOAT8, 64},
    {1042, 1014, CELL_TEXT, 0},      {1043, 1015, CELL_TEXT, 0},
    {1082, 1182, CELL_DATE, 0},      {1083, 1183, CELL_TIME, 0},
    {1114, 1115, CELL_TIMESTAMP, 0}, {1184, 1185, CELL_TIMESTAMPTZ, 0},
    {1186, 1187, CELL_INTERVAL, 0},  {1700, 1231, CELL_NUMERIC, 0},
    {2950, 2951, CELL_UUID, 0},      {3802, 3807, CELL_JSON, 0},
};

static cell_reader *reader_for(const struct driver *driver, enum cell_type type) {
    static cell_reader *const usual[CELL_TYPES] = {[CELL_BOOLEAN] = cell_as_boolean,
                                                   [CELL_INT2] = cell_as_integer,
                                                   [CELL_INT4] = cell_as_integer};
    return driver->readers[type] != NULL ? driver->readers[type] : usual[type];
}

struct cell_rule cell_rule_for(const struct driver *driver, uint32_t oid) {
    for (const struct own_type *own = driver->own_types; own != NULL && own->oid != 0; own++)
        if (own->oid == oid)
            return own->rule;
    for (size_t i = 0; i < LENGTH(known_types); i++) {
        const enum cell_type type = known_types[i].type;
        const bool is_array = oid == known_types[i].array_oid && !driver->leaves_arrays;
        if (is_array && driver->element_readers[type] != NULL)
            return (struct cell_rule){driver->element_readers[type], known_types[i].bits, true};
        if (is_array || oid == known_types[i].oid)
            return (struct cell_rule){reader_for(driver, type), known_types[i].bits, is_array};
    }
    return (struct cell_rule){0};
}

static bool read_scalar(struct cell_rule rule, struct slice text, struct arena *arena,
                        struct datum *out, struct error *why) {
    if (text.data == NULL || rule.read == NULL) {
        *out = text.data == NULL ? (struct datum){0} : datum_text(text);
        return true;
    }
    *out = (struct datum){.bits = rule.bits};
    return rule.read(text, arena, out, why);
}

/* An element is bare, or in quotes with backslashes. A bare NULL is SQL's NULL. */
static struct slice take_element(struct decoder *array) {
    const bool is_quoted = decoder_accept(array, LITERAL("\""));
    const struct slice rest = array->rest;
    size_t end = 0;
    while (end < rest.length &&
           (is_quoted ? rest.data[end] != '"' : rest.data[end] != ',' && rest.data[end] != '}'))
        end += rest.data[end] == '\\' ? 2 : 1;
    end = MIN(end, rest.length);
    array->rest = slice_from(rest, MIN(end + is_quoted, rest.length));
    if (!is_quoted && slice_equal((struct slice){rest.data, end}, LITERAL("NULL")))
        return (struct slice){0};
    char *bytes = arena_allocate(array->arena, end + 1, 1);
    size_t length = 0;
    for (size_t at = 0; at < end; at++) {
        at += rest.data[at] == '\\' && at + 1 < end;
        bytes[length++] = rest.data[at];
    }
    return (struct slice){bytes, length};
}

/* The opening brace has been read. PostgreSQL nests at most six of them. */
static bool read_array(struct cell_rule rule, struct decoder *array, struct datum *out,
                       struct error *why) {
    *out = (struct datum){.kind = DATUM_LIST};
    while (array->rest.length > 0 && !decoder_accept(array, LITERAL("}"))) {
        struct datum element;
        if (decoder_accept(array, LITERAL("{"))
                ? !read_array(rule, array, &element, why)
                : !read_scalar(rule, take_element(array), array->arena, &element, why))
            return false;
        datum_append(out, element, array->arena);
        decoder_accept(array, LITERAL(","));
    }
    return true;
}

bool cell_read(struct cell_rule rule, struct slice text, struct arena *arena, struct datum *out,
               struct error *why) {
    if (!rule.is_array || text.data == NULL)
        return read_scalar(rule, text, arena, out, why);
    slice_split(&text, '{'); /* and bounds such as [0:2]=, which drivers drop too */
    return read_array(rule, &(struct decoder){.rest = text, .arena = arena}, out, why);
}
