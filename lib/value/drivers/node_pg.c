/* The types of node-postgres, as JSON.stringify shows them in a process whose time zone is UTC. */

#include "base/number_map.h"
#include "value/driver.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

/* JavaScript writes an exponent where the point would lie outside these places. */
enum { FIRST_PLAIN_POINT = -5, LAST_PLAIN_POINT = 21, LONGEST_SPELLING = 32 };

/* The fewest digits that read back as `real`, which is finite and not negative. */
static struct slice shortest_digits(double real, struct arena *arena) {
    for (int count = real < DBL_MIN ? 1 : DBL_DIG;; count++) {
        struct shown shown = show("%.*e", count - 1, real);
        /* A power of two has more room above it than below, so the next decimal may fit. */
        if (count > DBL_DIG && strtod(shown.text, NULL) < real && shown.text[count] != '9')
            shown.text[count]++;
        if (strtod(shown.text, NULL) == real)
            return arena_slice(arena, slice_of(shown.text));
    }
}

static struct slice spell(struct number number, struct arena *arena) {
    if (number.count == 0)
        return LITERAL("0");
    struct buffer text = buffer_in_arena(arena, LONGEST_SPELLING);
    const int64_t point = number.exponent;
    const bool is_plain = point >= FIRST_PLAIN_POINT && point <= LAST_PLAIN_POINT;
    number.exponent = is_plain ? point : 1;
    number_add_plain(&text, &number, 0);
    if (!is_plain) {
        buffer_add(&text, point > 0 ? LITERAL("e+") : LITERAL("e-"));
        buffer_add_number(&text, (uint64_t)llabs(point - 1));
    }
    return buffer_slice(&text);
}

/* The Number nearest to a decimal, with the spelling that JavaScript gives it. NaN and Infinity
 * keep theirs. `is_shortest` says that no shorter decimal under 2^53 has the same nearest Number.
 */
static struct datum javascript_number(struct slice decimal, bool is_shortest, struct arena *arena) {
    if (!number_is_finite(decimal))
        return datum_of(DATUM_DECIMAL, decimal);
    struct number number;
    const bool is_read = number_read(decimal, &number);
    /* Up to 15 digits always survive the trip through a double of the normal range. */
    const int64_t sure = is_shortest && number.exponent <= DBL_DIG ? DBL_DECIMAL_DIG : DBL_DIG;
    if (!is_read || number.count > sure || llabs(number.exponent) >= -DBL_MIN_10_EXP) {
        const double real = fabs(strtod(arena_slice(arena, decimal).data, NULL));
        if (isinf(real))
            return datum_of(DATUM_DECIMAL, LITERAL("Infinity"));
        number_read(shortest_digits(real, arena), &number);
        number.is_negative = decimal.data[0] == '-';
    }
    return datum_of(DATUM_DECIMAL, spell(number, arena));
}

/* An object lists the names that could index an array first, by their number, and then the others
 * in the order in which they came. */
struct property {
    uint64_t rank;
    struct datum name, value;
};

static uint64_t rank_of(struct slice name, size_t position) {
    const bool has_leading_zero = name.length > 1 && name.data[0] == '0';
    uint64_t index;
    return !has_leading_zero && decimal_read(name, UINT32_MAX - 1, &index)
               ? index
               : UINT32_MAX + (uint64_t)position;
}

static int by_rank(const void *left, const void *right) {
    const struct property *a = left, *b = right;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

/* jsonb sorts names by length and then by bytes, which shows at a glance that none is repeated. */
static bool needs_no_arranging(const struct datum *map) {
    for (size_t i = 0; i < map->count; i += 2) {
        const struct slice name = map->items[i].text, last = map->items[i > 0 ? i - 2 : 0].text;
        if (rank_of(name, 0) < UINT32_MAX || name.length < last.length ||
            (i > 0 && name.length == last.length && slice_compare(last, name) >= 0))
            return false;
    }
    return true;
}

/* A repeated name keeps its first place and takes its last value. */
static void arrange(struct datum *map, struct arena *arena) {
    struct property *properties = arena_allocate(arena, map->count / 2, sizeof *properties);
    SCOPED(number_map) places = {0};
    for (size_t i = 0; i < map->count; i += 2) {
        uint32_t *place = number_map_at(&places, slice_hash(map->items[i].text, 0));
        if (*place == 0) {
            *place = (uint32_t)places.count;
            properties[*place - 1] =
                (struct property){rank_of(map->items[i].text, i), .name = map->items[i]};
        }
        properties[*place - 1].value = map->items[i + 1];
    }
    qsort(properties, places.count, sizeof *properties, by_rank);
    map->count = 0;
    FOR_EACH (property, properties, places.count) {
        map->items[map->count++] = property->name;
        map->items[map->count++] = property->value;
    }
}

/* Changes what json_read gave into what JSON.parse gives. */
static struct datum as_parsed(struct datum json, struct arena *arena) {
    if (json.kind == DATUM_INTEGER || json.kind == DATUM_FLOAT)
        return javascript_number(json.text, false, arena);
    if (json.kind == DATUM_MAP && !needs_no_arranging(&json))
        arrange(&json, arena);
    for (size_t i = 0; json.kind >= DATUM_LIST && i < json.count; i++)
        json.items[i] = as_parsed(json.items[i], arena);
    return json;
}

static struct datum read_number(const struct cell *cell) {
    return javascript_number(cell->text, cell->type != CELL_NUMERIC, cell->arena);
}

static struct datum read_json(const struct cell *cell) {
    return as_parsed(cell_as(cell, CELL_JSON), cell->arena);
}

/* Dates and times of all three types become a Date, which drops the microseconds. */
static struct datum read_date(const struct cell *cell) {
    const struct slice text = cell->text;
    struct written_time written;
    if (!civil_read(text, &written) || written.micros > 100000000 * MICROS_A_DAY)
        return datum_refuse(cell->why, "node-pg takes dates from the year 1 to 275760, not %s",
                            show_quoted(text).text);
    const struct civil_time time = civil_from_micros(written.micros);
    struct buffer iso = buffer_in_arena(cell->arena, sizeof "+0YYYYY-MM-DDThh:mm:ss.uuuuuuZ");
    if (time.year > 9999)
        buffer_add(&iso, time.year > 99999 ? LITERAL("+") : LITERAL("+0"));
    civil_add_date(&iso, time);
    buffer_add_char(&iso, 'T');
    civil_add_clock(&iso, time, 3);
    buffer_add_char(&iso, 'Z');
    return datum_text(buffer_slice(&iso));
}

/* An object with the parts that are not zero. */
static struct datum read_interval(const struct cell *cell) {
    const struct datum span = cell_as(cell, CELL_INTERVAL);
    int64_t parts[INTERVAL_PARTS];
    interval_split(&span, parts);
    struct datum object = {.kind = DATUM_MAP};
    for (size_t i = 0; i < INTERVAL_PARTS; i++)
        if (parts[i] != 0)
            datum_add_field(&object, interval_parts[i], datum_integer(parts[i], cell->arena),
                            cell->arena);
    const int64_t micros = span.micros % MICROS_A_SECOND;
    if (micros != 0)
        datum_add_field(
            &object, "milliseconds",
            javascript_number(slice_of(show("%" PRId64 "e-3", micros).text), true, cell->arena),
            cell->arena);
    return object;
}

/* A point is "(1,2)", and a circle "<(1,2),3>". */
static struct datum read_shape(const struct cell *cell) {
    static const char *const names[] = {"x", "y", "radius"};
    struct slice text = cell->text;
    struct datum shape = {.kind = DATUM_MAP};
    slice_split(&text, '(');
    for (size_t i = 0; i < LENGTH(names) && text.length > 0; i++) {
        const struct slice number = slice_split(&text, ",)>"[i]);
        datum_add_field(&shape, names[i], javascript_number(number, true, cell->arena),
                        cell->arena);
        slice_accept(&text, ',');
    }
    return shape;
}

static const struct own_type own_types[] = {
    {26, {.type = CELL_INT4}},                      /* oid */
    {1028, {CELL_INT4, .is_array = true}},          /* oid[] */
    {1231, {CELL_NUMERIC, true, read_number}},      /* numeric[] */
    {600, {.read = read_shape}},                    /* point */
    {1017, {.read = read_shape, .is_array = true}}, /* point[] */
    {718, {.read = read_shape}},                    /* circle */
    {651, {.is_array = true}},                      /* cidr[] */
    {791, {.is_array = true}},                      /* money[] */
    {1008, {.is_array = true}},                     /* regproc[] */
    {1040, {.is_array = true}},                     /* macaddr[] */
    {1041, {.is_array = true}},                     /* inet[] */
    {1270, {.is_array = true}},                     /* timetz[] */
    {3907, {.is_array = true}},                     /* numrange[] */
    {1003, {.is_array = false}},                    /* name[] */
    {0}};

const struct driver node_pg_driver = {.formats = ONE_OF(FORMAT_JSON),
                                      .text_types = ONE_OF(CELL_INT8) | ONE_OF(CELL_NUMERIC) |
                                                    ONE_OF(CELL_UUID) | ONE_OF(CELL_TIME),
                                      .readers = {[CELL_FLOAT4] = read_number,
                                                  [CELL_FLOAT8] = read_number,
                                                  [CELL_DATE] = read_date,
                                                  [CELL_TIMESTAMP] = read_date,
                                                  [CELL_TIMESTAMPTZ] = read_date,
                                                  [CELL_INTERVAL] = read_interval,
                                                  [CELL_JSON] = read_json},
                                      .own_types = own_types};
