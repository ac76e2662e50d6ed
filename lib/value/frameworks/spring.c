/* Spring Data Redis's RedisCache, with the JDK's serializer or the generic Jackson one. */
#include "value/driver.h"
#include "value/formats/java.h"
#include "value/json.h"
#include "value/recognition.h"

#include <math.h>

/* RedisCache knows a cached null by these very bytes, whichever serializer it has. */
#define NULL_VALUE                                                                                 \
    LITERAL("\xac\xed\0\5sr\0\53org.springframework.cache.support.NullValue"                       \
            "\0\0\0\0\0\0\0\1\2\0\0xp")

static bool add_prefix(const struct cache_rule *rule, struct buffer *out, struct error *err) {
    if (rule->version != NULL)
        return failure(err, ERROR_PLAN, "spring takes no cache.version");
    if (rule->prefix == NULL || rule->prefix[0] == '\0') {
        error_set(err, ERROR_PLAN, "spring needs the cache's name in cache.prefix");
        return failure_hint(err, "for @Cacheable(\"products\"), write "
                                 "cache: {framework: spring, prefix: products}");
    }
    buffer_printf(out, "%s::", rule->prefix);
    return true;
}

static bool check(const struct value_rule *rule, struct error *err) {
    if (rule->class_name == NULL || rule->format == FORMAT_JSON)
        return true;
    error_set(err, ERROR_PLAN,
              "value: format java takes no class, as only the compiled class knows its serial "
              "version and the types of its fields");
    return failure_hint(err, "use value.command, or format: json if the cache uses Jackson");
}

/* Jackson's default typing: an object has its class under "@class", and other values whose class
 * the reader cannot tell are wrapped, as in ["java.lang.Long", 7]. */

/* Of the classes for one kind of datum, the first is the one that is written. */
static const struct known_class {
    const char *name;
    enum datum_kind kind;
    uint8_t bits;
} known_classes[] = {
    {"java.lang.Short", DATUM_INTEGER, 16},
    {"java.lang.Long", DATUM_INTEGER, 64},
    {"java.math.BigInteger", DATUM_INTEGER, 0},
    {"java.lang.Float", DATUM_FLOAT, 32},
    {"java.lang.Double", DATUM_FLOAT, 64},
    {"java.math.BigDecimal", DATUM_DECIMAL, 0},
    {"[B", DATUM_BYTES, 0},
    {"java.util.UUID", DATUM_UUID, 0},
    {"java.sql.Date", DATUM_DATE, 0},
    {"java.sql.Time", DATUM_TIME, 0},
    {"java.sql.Timestamp", DATUM_INSTANT, 0},
    {"java.util.Date", DATUM_INSTANT, 0},
    {"java.util.ArrayList", DATUM_LIST, 0},
    {"java.util.LinkedList", DATUM_LIST, 0},
    {"java.util.Arrays$ArrayList", DATUM_LIST, 0},
    {"java.util.HashMap", DATUM_MAP, 0},
    {"java.util.LinkedHashMap", DATUM_MAP, 0},
    {"java.util.TreeMap", DATUM_MAP, 0},
    {"org.springframework.util.LinkedCaseInsensitiveMap", DATUM_MAP, 0},
};

/* The class to wrap a value in, or NULL. A final class needs none where a field declares it. */
static const char *wrapper_of(const struct datum *datum, bool is_declared) {
    const enum datum_kind kind = datum->kind;
    const unsigned bits = kind == DATUM_INTEGER ? java_integer_bits(datum, &(int64_t){0})
                          : kind == DATUM_FLOAT ? (datum->bits == 32 ? 32 : 64)
                                                : 0;
    const bool is_final = bits != 0 || kind == DATUM_BYTES || kind == DATUM_UUID;
    const bool is_double = kind == DATUM_FLOAT && bits == 64 && isfinite(datum->real);
    if (kind == DATUM_TEXT || kind == DATUM_MAP || is_double || (is_final && is_declared))
        return NULL;
    FOR_EACH (known, known_classes, LENGTH(known_classes))
        if (known->kind == kind && known->bits == bits)
            return known->name;
    return NULL;
}

/* A finite one has a point, or it would be read as an Integer. */
static void add_float(struct buffer *out, const struct datum *datum) {
    const size_t start = out->length;
    if (isfinite(datum->real))
        datum_show(out, datum);
    else
        json_add_string(out, datum->text);
    if (isfinite(datum->real) && strpbrk(buffer_text(out) + start, ".eE") == NULL)
        buffer_add(out, LITERAL(".0"));
}

static datum_writer write_declared, jackson_write;

static void write_map(const struct datum *map, struct buffer *out, struct error *why) {
    const bool has_class = map->text.length > 0;
    buffer_add(out, LITERAL("{\"@class\":"));
    json_add_string(out, has_class ? map->text : LITERAL("java.util.LinkedHashMap"));
    for (size_t i = 0; i < map->count; i += 2) {
        if (slice_equal(map->items[i].text, LITERAL("@class")))
            datum_refuse(why, "Jackson would take the member @class for a class");
        buffer_add_char(out, ',');
        json_add_string(out, map->items[i].text);
        buffer_add_char(out, ':');
        (has_class ? write_declared : jackson_write)(&map->items[i + 1], out, why);
    }
    buffer_add_char(out, '}');
}

static void add_string(struct buffer *out, const struct datum *datum) {
    buffer_add_char(out, '"');
    if (datum->kind == DATUM_TIME)
        civil_add_clock(out, civil_from_micros(datum->micros), 0);
    else if (datum->kind == DATUM_BYTES)
        base64_encode(datum->text, out);
    else
        text_add_uuid(out, datum->text);
    buffer_add_char(out, '"');
}

static void add_millis(struct buffer *out, int64_t micros) {
    buffer_add(out, micros < 0 ? LITERAL("-") : LITERAL(""));
    buffer_add_number(out, (uint64_t)llabs(floor_divide(micros, 1000)));
}

/* Like Jackson, it keeps a timestamp to the millisecond and a time of day to the second. */
static void write_typed(const struct datum *datum, bool is_declared, struct buffer *out,
                        struct error *why) {
    const char *class = wrapper_of(datum, is_declared);
    if (class != NULL) {
        buffer_add(out, LITERAL("[\""));
        buffer_add(out, slice_of(class));
        buffer_add(out, LITERAL("\","));
    }
    if (datum->kind == DATUM_FLOAT)
        add_float(out, datum);
    else if (datum->kind == DATUM_BYTES || datum->kind == DATUM_UUID || datum->kind == DATUM_TIME)
        add_string(out, datum);
    else if (datum->kind == DATUM_DATE || datum->kind == DATUM_INSTANT)
        add_millis(out, datum->micros);
    else if (datum->kind == DATUM_LIST)
        json_write_items(datum, is_declared ? write_declared : jackson_write, out, why);
    else
        (datum->kind == DATUM_MAP ? write_map : json_write)(datum, out, why);
    if (class != NULL)
        buffer_add_char(out, ']');
}

static void write_declared(const struct datum *datum, struct buffer *out, struct error *why) {
    write_typed(datum, true, out, why);
}

static void jackson_write(const struct datum *datum, struct buffer *out, struct error *why) {
    write_typed(datum, false, out, why);
}

/* An unknown class has the kind DATUM_NULL. */
static struct known_class find_class(struct slice name) {
    FOR_EACH (known, known_classes, LENGTH(known_classes))
        if (slice_equal(name, slice_of(known->name)))
            return *known;
    return (struct known_class){0};
}

/* False unless `bare` is spelled as Jackson spells that class. */
static bool read_scalar(struct known_class class, const struct datum *bare, struct arena *arena,
                        struct datum *out) {
    const bool is_number = bare->kind == DATUM_INTEGER || bare->kind == DATUM_FLOAT,
               is_text = bare->kind == DATUM_TEXT;
    const struct cell cell = {bare->text, .arena = arena, .why = &(struct error){0}};
    SCOPED(buffer) scratch = {0};
    int64_t millis;
    *out = (struct datum){.kind = class.kind, .bits = class.bits};
    if (class.kind == DATUM_BYTES)
        return is_text && base64_decode_in(arena, bare->text, &out->text);
    if (class.kind == DATUM_DATE || class.kind == DATUM_INSTANT)
        return datum_is_within(bare, INT64_MAX, &millis) &&
               !__builtin_mul_overflow(millis, 1000, &out->micros);
    if (class.kind == DATUM_DECIMAL ? is_number
                                    : class.kind == DATUM_INTEGER && bare->kind == DATUM_INTEGER)
        out->text = bare->text;
    else if (class.kind == DATUM_FLOAT && (is_number || is_text))
        *out = cell_as(&cell, class.bits == 32 ? CELL_FLOAT4 : CELL_FLOAT8);
    else if (class.kind == DATUM_UUID && is_text &&
             is_spelled_as_a_row(TYPE_UUID, bare->text, &scratch))
        *out = cell_as(&cell, CELL_UUID);
    else if (class.kind == DATUM_TIME && is_text && bare->text.length == strlen("09:30:00"))
        *out = cell_as(&cell, CELL_TIME);
    else
        return false;
    return cell.why->kind == ERROR_NONE;
}

static bool is_wrapper(const struct datum *list) {
    if (list->count != 2 || list->items[0].kind != DATUM_TEXT)
        return false;
    const struct slice name = list->items[0].text;
    return slice_starts(name, LITERAL("[")) || memchr(name.data, '.', name.length) != NULL;
}

/* Turns the class names in plain JSON into types. A field of a class may be an array or an object
 * that names none, as its declaration tells the type. */
static bool apply_types(struct datum *datum, bool is_declared, struct arena *arena) {
    if (datum->kind == DATUM_LIST && is_wrapper(datum)) {
        struct datum *pair = datum->items;
        const struct known_class class = find_class(pair[0].text);
        if (pair[1].kind == DATUM_LIST) {
            *datum = pair[1];
            datum->text = class.kind == DATUM_LIST ? LITERAL("") : pair[0].text;
        } else if (!read_scalar(class, &pair[1], arena, datum)) {
            *datum = (struct datum){DATUM_MAP, .text = pair[0].text, .items = pair, .count = 2};
            pair[0] = datum_text(LITERAL("@data"));
            return true;
        }
    } else if (datum->kind == DATUM_MAP && datum->count > 0 &&
               slice_equal(datum->items[0].text, LITERAL("@class")) &&
               datum->items[1].kind == DATUM_TEXT) {
        is_declared = find_class(datum->items[1].text).kind != DATUM_MAP;
        datum->text = is_declared ? datum->items[1].text : LITERAL("");
        datum->items += 2;
        datum->count -= 2;
    } else if (datum->kind >= DATUM_LIST && !is_declared) {
        return false;
    }
    for (size_t i = 0; datum->kind >= DATUM_LIST && i < datum->count; i++)
        if (!apply_types(&datum->items[i], is_declared || datum->text.length > 0, arena))
            return false;
    return true;
}

/* Fails for JSON that lacks the classes. */
static struct datum jackson_read(struct decoder *in) {
    struct datum value = json_read(in);
    return !in->has_failed && apply_types(&value, false, in->arena) ? value : decoder_fail(in);
}

static void write_value(const struct value_rule *rule, const struct datum *datum,
                        struct buffer *out, struct error *why) {
    if (datum->kind == DATUM_NULL)
        buffer_add(out, NULL_VALUE);
    else
        (rule->format == FORMAT_JSON ? jackson_write : java_write)(datum, out, why);
}

static bool read_value(const struct value_rule *rule, struct slice stored, struct arena *arena,
                       struct datum *out) {
    *out = (struct datum){0};
    return slice_equal(stored, NULL_VALUE) ||
           (rule->format == FORMAT_JSON ? decode_whole(jackson_read, stored, arena, out)
                                        : codec_read(rule, stored, arena, out));
}

static bool recognise(const struct inquiry *inquiry) {
    const char *end = slice_find(inquiry->key, LITERAL("::"));
    if (end == NULL)
        return false;
    const struct cache_rule cache = {.prefix = inquiry_key_until(inquiry, end)};
    const bool names_classes = slice_find(inquiry->bytes, LITERAL("\"@class\"")) != NULL ||
                               slice_starts(inquiry->bytes, LITERAL("[\"java."));
    return inquiry_reads_as(inquiry, cache, FORMAT_JAVA) ||
           (names_classes && inquiry_reads_as(inquiry, cache, FORMAT_JSON));
}

const struct framework spring_framework = {
    .add_prefix = add_prefix,
    .format = FORMAT_JAVA,
    .types = DRIVER_JDBC,
    .other_formats = ONE_OF(FORMAT_JSON),
    .fits_types = true,
    .carries_class = true,
    .check = check,
    .write = write_value,
    .read = read_value,
    .recognise = recognise,
};
