#include "value/driver.h"

#include "value/decoder.h"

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
            return (struct cell_rule){driver->readers[type], known_types[i].bits, is_array};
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
