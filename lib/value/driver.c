#include "value/driver.h"

#include "base/text.h"
#include "value/civil_time.h"
#include "value/formats/json.h"

#include <ctype.h>

bool cell_refuse(const struct cell *cell, const char *type, const char *advice) {
    return failure(cell->why, ERROR_FAILED, "%s cannot hold %s%s", type,
                   show_quoted(cell->text).text, advice);
}

struct buffer buffer_in_arena(struct arena *arena, size_t room) {
    return (struct buffer){.data = arena_allocate(arena, room, 1), .capacity = room};
}

bool cell_count_units(const struct cell *cell, int64_t in_a_micro, int64_t *units) {
    const struct datum *span = &cell->value;
    return span->months == 0 && !__builtin_mul_overflow(span->days, MICROS_A_DAY, units) &&
           !__builtin_add_overflow(*units, span->micros, units) &&
           !__builtin_mul_overflow(*units, in_a_micro, units);
}

bool cell_as_boolean(struct cell *cell) {
    return cell_give(cell, datum_boolean(slice_starts(cell->text, LITERAL("t"))));
}

bool cell_as_integer(struct cell *cell) {
    return cell_give(cell, (struct datum){DATUM_INTEGER, cell->value.bits, .text = cell->text});
}

bool cell_as_float(struct cell *cell) {
    const double real = strtod(arena_slice(cell->arena, cell->text).data, NULL);
    return cell_give(cell, (struct datum){DATUM_FLOAT, cell->value.bits, cell->text, .real = real});
}

/* Rounding to a double first would now and then give the float next to the right one. */
bool cell_as_float32(struct cell *cell) {
    const double real = (double)strtof(arena_slice(cell->arena, cell->text).data, NULL);
    return cell_give(cell, (struct datum){DATUM_FLOAT, cell->value.bits, cell->text, .real = real});
}

bool cell_as_decimal(struct cell *cell) {
    return cell_give(cell, datum_of(DATUM_DECIMAL, cell->text));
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

bool cell_as_uuid(struct cell *cell) {
    return cell_give(cell, datum_of(DATUM_UUID, from_hex(cell->text, cell->arena)));
}

bool cell_as_bytes(struct cell *cell) {
    const struct slice digits = slice_from(cell->text, strlen("\\x"));
    return cell_give(cell, datum_of(DATUM_BYTES, from_hex(digits, cell->arena)));
}

static int64_t take_number(struct slice *text) {
    uint64_t number = 0;
    decimal_read(slice_take_digits(text, SIZE_MAX), UINT32_MAX, &number);
    return (int64_t)number;
}

/* "09", "09:30" or "09:30:00.25", perhaps after a sign, in microseconds. */
static int64_t take_clock(struct slice *text) {
    const int64_t sign = !slice_accept(text, '+') && slice_accept(text, '-') ? -1 : 1;
    int64_t seconds = take_number(text) * 3600, micros = 0;
    for (int unit = 60; unit > 0 && slice_accept(text, ':'); unit /= 60)
        seconds += take_number(text) * unit;
    const struct slice digits = slice_accept(text, '.') ? slice_take_digits(text, 6) : LITERAL("");
    for (size_t i = 0; i < 6; i++)
        micros = micros * 10 + (i < digits.length ? digits.data[i] - '0' : 0);
    return sign * seconds * MICROS_A_SECOND + sign * micros;
}

/* "2026-01-01", perhaps with " 09:30:00.25", and perhaps with "+05:30" after that. */
static bool read_moment(struct cell *cell, enum datum_kind kind) {
    struct slice text = cell->text;
    struct civil_time date = {.year = (int)take_number(&text)};
    date.month = slice_accept(&text, '-') ? (int)take_number(&text) : 0;
    date.day = slice_accept(&text, '-') ? (int)take_number(&text) : 0;
    const int64_t clock = slice_accept(&text, ' ') ? take_clock(&text) : 0;
    const int64_t east = take_clock(&text);
    if (text.length > 0 || date.year == 0 || date.year > 290000)
        return cell_refuse(cell, "the driver's dates", "");
    return cell_give(cell, (struct datum){kind, .micros = civil_to_micros(date) + clock - east,
                                          .offset = (int32_t)(east / MICROS_A_SECOND)});
}

bool cell_as_date(struct cell *cell) {
    return read_moment(cell, DATUM_DATE);
}

bool cell_as_timestamp(struct cell *cell) {
    return read_moment(cell, DATUM_TIMESTAMP);
}

bool cell_as_instant(struct cell *cell) {
    return read_moment(cell, DATUM_INSTANT);
}

bool cell_as_time(struct cell *cell) {
    struct slice text = cell->text;
    cell->value = (struct datum){DATUM_TIME, .micros = take_clock(&text)};
    return cell->value.micros < MICROS_A_DAY ||
           failure(cell->why, ERROR_FAILED, "the driver's times cannot hold 24:00:00");
}

/* "1 year 2 mons -3 days +04:05:06.7", of which any part may be left out. */
bool cell_as_interval(struct cell *cell) {
    struct datum span = {.kind = DATUM_INTERVAL};
    if (slice_find(cell->text, LITERAL("inf")) != NULL)
        return failure(cell->why, ERROR_FAILED, "the driver's intervals cannot be infinite");
    for (struct slice text = cell->text; text.length > 0;) {
        struct slice word = slice_split(&text, ' ');
        const struct slice unit = slice_split(&text, ' ');
        const int64_t amount = unit.length > 0 ? strtol(word.data, NULL, 10) : 0;
        if (unit.length == 0)
            span.micros = take_clock(&word);
        else if (slice_starts(unit, LITERAL("day")))
            span.days = (int32_t)amount;
        else
            span.months += (int32_t)(slice_starts(unit, LITERAL("year")) ? amount * 12 : amount);
    }
    return cell_give(cell, span);
}

bool cell_as_json(struct cell *cell) {
    struct decoder in = {.rest = cell->text, .arena = cell->arena};
    cell->value = json_read(&in);
    return !in.has_failed ||
           failure(cell->why, ERROR_FAILED,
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
    FOR_EACH (known_type, known_types, LENGTH(known_types)) {
        const enum cell_type type = known_type->type;
        const bool is_array = oid == known_type->array_oid && !driver->leaves_arrays;
        if (is_array && driver->element_readers[type] != NULL)
            return (struct cell_rule){driver->element_readers[type], known_type->bits, true};
        if (is_array || oid == known_type->oid)
            return (struct cell_rule){reader_for(driver, type), known_type->bits, is_array};
    }
    return (struct cell_rule){0};
}

static bool read_scalar(struct cell_rule rule, struct slice text, struct arena *arena,
                        struct datum *out, struct error *why) {
    struct cell cell = {text, arena, why, {.bits = rule.bits}};
    if (text.data != NULL && rule.read != NULL && !rule.read(&cell))
        return false;
    *out = text.data == NULL   ? (struct datum){0}
           : rule.read == NULL ? datum_text(text)
                               : cell.value;
    return true;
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
