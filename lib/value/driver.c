#include "value/driver.h"

#include "value/json.h"

const char *const driver_names[] = {"postgres", "psycopg", "ruby-pg", "pdo", "jdbc",
                                    "node-pg",  "pgx",     "npgsql",  NULL};

extern const struct driver jdbc_driver, node_pg_driver, pgx_driver, npgsql_driver;
extern const struct driver pdo_driver, postgres_driver, psycopg_driver, ruby_pg_driver;

const struct driver *const drivers[DRIVER_COUNT] = {
    [DRIVER_POSTGRES] = &postgres_driver, [DRIVER_RUBY_PG] = &ruby_pg_driver,
    [DRIVER_PSYCOPG] = &psycopg_driver,   [DRIVER_PDO] = &pdo_driver,
    [DRIVER_NODE_PG] = &node_pg_driver,   [DRIVER_JDBC] = &jdbc_driver,
    [DRIVER_PGX] = &pgx_driver,           [DRIVER_NPGSQL] = &npgsql_driver,
};

struct datum cell_refuse(const struct cell *cell, const char *type, const char *advice) {
    return datum_refuse(cell->why, "%s cannot hold %s%s", type, show_quoted(cell->text).text,
                        advice);
}

struct buffer buffer_in_arena(struct arena *arena, size_t room) {
    return (struct buffer){.data = arena_allocate(arena, room, 1), .capacity = room};
}

bool interval_count_units(struct datum span, int64_t in_a_micro, int64_t *units) {
    return span.months == 0 && !__builtin_mul_overflow(span.days, MICROS_A_DAY, units) &&
           !__builtin_add_overflow(*units, span.micros, units) &&
           !__builtin_mul_overflow(*units, in_a_micro, units);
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

/* Rounding to a double first would now and then give the float next to the right one. */
static struct datum read_float(const struct cell *cell, uint8_t bits) {
    const char *text = arena_slice(cell->arena, cell->text).data;
    return (struct datum){DATUM_FLOAT, bits, cell->text,
                          .real = bits == 32 ? (double)strtof(text, NULL) : strtod(text, NULL)};
}

static struct datum read_moment(const struct cell *cell, enum datum_kind kind) {
    struct written_time time;
    if (!civil_read(cell->text, &time))
        return cell_refuse(cell, "the driver's dates", "");
    return (struct datum){kind, .micros = time.micros, .offset = time.offset};
}

static struct datum read_time(const struct cell *cell) {
    struct slice text = cell->text, fraction;
    const struct datum time = {DATUM_TIME, .micros = civil_take_clock(&text, &fraction)};
    return time.micros < MICROS_A_DAY && text.length == 0
               ? time
               : datum_refuse(cell->why, "the driver's times cannot hold 24:00:00");
}

/* "1 year 2 mons -3 days +04:05:06.7", of which any part may be left out. */
static struct datum read_interval(const struct cell *cell) {
    struct datum span = {.kind = DATUM_INTERVAL};
    if (slice_find(cell->text, LITERAL("inf")) != NULL)
        return datum_refuse(cell->why, "the driver's intervals cannot be infinite");
    for (struct slice text = cell->text; text.length > 0;) {
        struct slice word = slice_split(&text, ' ');
        const struct slice unit = slice_split(&text, ' ');
        const int64_t amount = unit.length > 0 ? strtol(word.data, NULL, 10) : 0;
        if (unit.length == 0)
            span.micros = civil_take_clock(&word, &(struct slice){0});
        else if (slice_starts(unit, LITERAL("day")))
            span.days = (int32_t)amount;
        else
            span.months += (int32_t)(slice_starts(unit, LITERAL("year")) ? amount * 12 : amount);
    }
    return span;
}

static struct datum read_json(const struct cell *cell) {
    struct decoder in = {.rest = cell->text, .arena = cell->arena};
    const struct datum value = json_read(&in);
    return !in.has_failed ? value
                          : datum_refuse(cell->why,
                                         "its JSON is nested deeper than %d levels, is too large, "
                                         "or holds half of a surrogate pair",
                                         DECODE_MAX_DEPTH);
}

struct datum cell_as(const struct cell *cell, enum cell_type type) {
    switch (type) {
    case CELL_BOOLEAN:
        return datum_boolean(slice_starts(cell->text, LITERAL("t")));
    case CELL_INT2:
    case CELL_INT4:
    case CELL_INT8:
        return (struct datum){DATUM_INTEGER, (uint8_t)(16 << (type - CELL_INT2)),
                              .text = cell->text};
    case CELL_FLOAT4:
    case CELL_FLOAT8:
        return read_float(cell, type == CELL_FLOAT4 ? 32 : 64);
    case CELL_NUMERIC:
        return datum_of(DATUM_DECIMAL, cell->text);
    case CELL_UUID:
        return datum_of(DATUM_UUID, from_hex(cell->text, cell->arena));
    case CELL_BYTEA:
        return datum_of(DATUM_BYTES, from_hex(slice_from(cell->text, strlen("\\x")), cell->arena));
    case CELL_DATE:
        return read_moment(cell, DATUM_DATE);
    case CELL_TIME:
        return read_time(cell);
    case CELL_TIMESTAMP:
    case CELL_TIMESTAMPTZ:
        return read_moment(cell, type == CELL_TIMESTAMP ? DATUM_TIMESTAMP : DATUM_INSTANT);
    case CELL_INTERVAL:
        return read_interval(cell);
    case CELL_JSON:
        return read_json(cell);
    default:
        return datum_text(cell->text);
    }
}

static const struct {
    uint32_t oid, array_oid;
    enum cell_type type;
    enum column_type column;
} known_types[] = {
    {16, 1000, CELL_BOOLEAN, TYPE_BOOLEAN},
    {17, 1001, CELL_BYTEA, TYPE_BYTES},
    {19, 1003, CELL_TEXT, TYPE_TEXT},
    {20, 1016, CELL_INT8, TYPE_BIGINT},
    {21, 1005, CELL_INT2, TYPE_SMALLINT},
    {23, 1007, CELL_INT4, TYPE_INTEGER},
    {25, 1009, CELL_TEXT, TYPE_TEXT},
    {114, 199, CELL_JSON, TYPE_JSON},
    {700, 1021, CELL_FLOAT4, TYPE_NUMBER},
    {701, 1022, CELL_FLOAT8, TYPE_NUMBER},
    {1042, 1014, CELL_TEXT, TYPE_PLAIN},
    {1043, 1015, CELL_TEXT, TYPE_TEXT},
    {1082, 1182, CELL_DATE, TYPE_DATE},
    {1083, 1183, CELL_TIME, TYPE_PLAIN},
    {1114, 1115, CELL_TIMESTAMP, TYPE_TIMESTAMP},
    {1184, 1185, CELL_TIMESTAMPTZ, TYPE_TIMESTAMP},
    {1186, 1187, CELL_INTERVAL, TYPE_PLAIN},
    {1700, 1231, CELL_NUMERIC, TYPE_NUMBER},
    {2950, 2951, CELL_UUID, TYPE_UUID},
    {3802, 3807, CELL_JSON, TYPE_JSON},
};

enum column_type pg_column_type(uint32_t oid) {
    FOR_EACH (known, known_types, LENGTH(known_types))
        if (known->oid == oid)
            return known->column;
    return TYPE_OTHER;
}

struct cell_rule cell_rule_for(const struct driver *driver, uint32_t oid) {
    for (const struct own_type *own = driver->own_types; own != NULL && own->oid != 0; own++)
        if (own->oid == oid)
            return own->rule;
    FOR_EACH (known, known_types, LENGTH(known_types)) {
        const enum cell_type type =
            driver->text_types & ONE_OF(known->type) ? CELL_TEXT : known->type;
        const bool is_array = oid == known->array_oid && !driver->leaves_arrays;

        if (is_array || oid == known->oid)
            return (struct cell_rule){type, is_array, driver->readers[type]};
    }
    return (struct cell_rule){0};
}

static struct datum read_scalar(struct cell_rule rule, const struct cell *cell) {
    if (cell->text.data == NULL)
        return (struct datum){0};
    return rule.read != NULL ? rule.read(cell) : cell_as(cell, rule.type);
}

/* An element is bare, or in quotes with backslashes. A bare NULL is SQL's NULL. */
static struct slice take_element(struct slice *array, struct arena *arena) {
    const bool is_quoted = slice_accept(array, '"');
    const struct slice rest = *array;
    size_t end = 0;
    while (end < rest.length &&
           (is_quoted ? rest.data[end] != '"' : rest.data[end] != ',' && rest.data[end] != '}'))
        end += rest.data[end] == '\\' ? 2 : 1;
    end = MIN(end, rest.length);
    *array = slice_from(rest, MIN(end + is_quoted, rest.length));
    if (!is_quoted && slice_equal((struct slice){rest.data, end}, LITERAL("NULL")))
        return (struct slice){0};
    char *bytes = arena_allocate(arena, end + 1, 1);
    size_t length = 0;
    for (size_t at = 0; at < end; at++) {
        at += rest.data[at] == '\\' && at + 1 < end;
        bytes[length++] = rest.data[at];
    }
    return (struct slice){bytes, length};
}

/* The opening brace has been read. PostgreSQL nests at most six of them. */
static struct datum read_array(struct cell_rule rule, struct slice *rest, struct cell cell) {
    struct datum list = {.kind = DATUM_LIST};
    while (rest->length > 0 && !slice_accept(rest, '}')) {
        const bool is_nested = slice_accept(rest, '{');
        cell.text = is_nested ? cell.text : take_element(rest, cell.arena);
        datum_append(&list, is_nested ? read_array(rule, rest, cell) : read_scalar(rule, &cell),
                     cell.arena);
        slice_accept(rest, ',');
    }
    return list;
}

struct datum cell_read(struct cell_rule rule, struct slice text, struct arena *arena,
                       struct error *why) {
    const struct cell cell = {text, rule.type, arena, why};
    if (!rule.is_array || text.data == NULL)
        return read_scalar(rule, &cell);
    slice_split(&text, '{'); /* and bounds such as [0:2]=, which drivers drop too */
    return read_array(rule, &text, cell);
}
