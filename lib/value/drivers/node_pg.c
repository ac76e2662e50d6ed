/* The types of node-postgres, as JSON.stringify shows them in a process whose time zone is UTC. */
#include "value/drivers/node_pg.h"

#include "base/text.h"
#include "value/civil_time.h"
#include "value/driver.h"
#include "value/spelling.h"

#include <ctype.h>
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
    if (!isdigit((unsigned char)decimal.data[decimal.length - 1]))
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
    struct datum name, value;
    uint64_t rank;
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

static int by_name_and_rank(const void *left, const void *right) {
    const struct property *a = left, *b = right;
    const int order = slice_compare(a->name.text, b->name.text);
    return order != 0 ? order : by_rank(a, b);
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
    const size_t count = map->count / 2;
    struct property *properties = arena_allocate(arena, count, sizeof *properties);
    for (size_t i = 0; i < count; i++)
        properties[i] = (struct property){map->items[2 * i], map->items[2 * i + 1], i};
    qsort(properties, count, sizeof *properties, by_name_and_rank);
    size_t kept = 0;
    FOR_EACH (property, properties, count)
        if (kept > 0 && slice_equal(properties[kept - 1].name.text, property->name.text)) {
            properties[kept - 1].value = property->value;
        } else {
            property->rank = rank_of(property->name.text, property->rank);
            properties[kept++] = *property;
        }
    qsort(properties, kept, sizeof *properties, by_rank);
    for (size_t i = 0; i < kept; i++) {
        map->items[2 * i] = properties[i].name;
        map->items[2 * i + 1] = properties[i].value;
    }
    map->count = 2 * kept;
}

void javascript_adopt(struct datum *json, struct arena *arena) {
    if (json->kind == DATUM_INTEGER || json->kind == DATUM_FLOAT)
        *json = javascript_number(json->text, false, arena);
    if (json->kind == DATUM_MAP && !needs_no_arranging(json))
        arrange(json, arena);
    for (size_t i = 0; json->kind >= DATUM_LIST && i < json->count; i++)
        javascript_adopt(&json->items[i], arena);
}

static bool read_float(struct cell *cell) {
    return cell_give(cell, javascript_number(cell->text, true, cell->arena));
}

static bool read_rounded_decimal(struct cell *cell) {
    return cell_give(cell, javascript_number(cell->text, false, cell->arena));
}

static bool read_json(struct cell *cell) {
    if (!cell_as_json(cell))
        return false;
    javascript_adopt(&cell->value, cell->arena);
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
static bool read_date(struct cell *cell) {
    static const int64_t latest_date = 100000000 * MICROS_A_DAY;
    if (copy_utc_time(cell->text, cell->arena, &cell->value))
        return true;
    if (!cell_as_instant(cell) || cell->value.micros > latest_date)
        return failure(cell->why, ERROR_FAILED,
                       "node-pg takes dates from the year 1 to 275760, not %s",
                       show_quoted(cell->text).text);
    const struct civil_time time = civil_from_micros(cell->value.micros);
    struct buffer iso = buffer_in_arena(cell->arena, sizeof "+0YYYYY-MM-DDThh:mm:ss.uuuuuuZ");
    if (time.year > 9999)
        buffer_add(&iso, time.year > 99999 ? LITERAL("+") : LITERAL("+0"));
    civil_add_date(&iso, time);
    buffer_add_char(&iso, 'T');
    civil_add_clock(&iso, time, 3);
    buffer_add_char(&iso, 'Z');
    return cell_give(cell, datum_text(buffer_slice(&iso)));
}

static void add_property(struct datum *object, const char *name, struct datum value,
                         struct arena *arena) {
    datum_append(object, datum_text(slice_of(name)), arena);
    datum_append(object, value, arena);
}

/* An object with the parts that are not zero. */
static bool read_interval(struct cell *cell) {
    if (!cell_as_interval(cell))
        return false;
    const struct datum span = cell->value;
    const int64_t seconds = span.micros / MICROS_A_SECOND, micros = span.micros % MICROS_A_SECOND;
    const struct {
        const char *name;
        int64_t amount;
    } parts[] = {
        {"years", span.months / 12}, {"months", span.months % 12},   {"days", span.days},
        {"hours", seconds / 3600},   {"minutes", seconds / 60 % 60}, {"seconds", seconds % 60}};
    cell->value = (struct datum){.kind = DATUM_MAP};
    FOR_EACH (part, parts, LENGTH(parts))
        if (part->amount != 0)
            add_property(&cell->value, part->name, datum_integer(part->amount, cell->arena),
                         cell->arena);
    if (micros != 0)
        add_property(
            &cell->value, "milliseconds",
            javascript_number(slice_of(show("%" PRId64 "e-3", micros).text), true, cell->arena),
            cell->arena);
    return true;
}

/* A point is "(1,2)", and a circle "<(1,2),3>". */
static bool read_shape(struct cell *cell) {
    static const char *const names[] = {"x", "y", "radius"};
    struct slice text = cell->text;
    struct datum shape = {.kind = DATUM_MAP};
    slice_split(&text, '(');
    for (size_t i = 0; i < LENGTH(names) && text.length > 0; i++) {
        const struct slice number = slice_split(&text, ",)>"[i]);
        add_property(&shape, names[i], javascript_number(number, true, cell->arena), cell->arena);
        slice_accept(&text, ',');
    }
    return cell_give(cell, shape);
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
                                      .readers = {[CELL_FLOAT4] = read_float,
                                                  [CELL_FLOAT8] = read_float,
                                                  [CELL_BYTEA] = cell_as_bytes,
                                                  [CELL_DATE] = read_date,
                                                  [CELL_TIMESTAMP] = read_date,
                                                  [CELL_TIMESTAMPTZ] = read_date,
                                                  [CELL_INTERVAL] = read_interval,
                                                  [CELL_JSON] = read_json},
                                      .element_readers = {[CELL_NUMERIC] = read_rounded_decimal},
                                      .own_types = own_types};
