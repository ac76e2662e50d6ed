#include "value/formats/jackson.h"

#include "base/text.h"
#include "value/civil_time.h"
#include "value/driver.h"
#include "value/formats/java.h"
#include "value/formats/json.h"
#include "value/json.h"

#include <math.h>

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
    FOR_EACH (known_classe, known_classes, LENGTH(known_classes))
        if (known_classe->kind == kind && known_classe->bits == bits)
            return known_classe->name;
    return NULL;
}

static void add_float(struct buffer *out, const struct datum *datum) {
    if (!isfinite(datum->real)) {
        json_add_string(out, datum->text);
        return;
    }
    const size_t start = out->length;
    datum_show(out, datum);
    if (strpbrk(buffer_text(out) + start, ".eE") == NULL)
        buffer_add(out, LITERAL(".0")); /* or it would be read as an Integer */
}

static datum_writer write_declared;

static datum_writer *writer_for(bool is_declared) {
    return is_declared ? write_declared : jackson_write;
}

static bool write_map(const struct datum *map, struct buffer *out, struct error *why) {
    const bool has_class = map->text.length > 0;
    buffer_add(out, LITERAL("{\"@class\":"));
    json_add_string(out, has_class ? map->text : LITERAL("java.util.LinkedHashMap"));
    for (size_t i = 0; i < map->count; i += 2) {
        if (slice_equal(map->items[i].text, LITERAL("@class")))
            return failure(why, ERROR_FAILED, "Jackson would take the member @class for a class");
        buffer_add_char(out, ',');
        json_add_string(out, map->items[i].text);
        buffer_add_char(out, ':');
        if (!writer_for(has_class)(&map->items[i + 1], out, why))
            return false;
    }
    buffer_add_char(out, '}');
    return true;
}

static bool write_bare(const struct datum *datum, bool is_declared, struct buffer *out,
                       struct error *why) {
    switch (datum->kind) {
    case DATUM_FLOAT:
        add_float(out, datum);
        return true;
    case DATUM_BYTES:
    case DATUM_UUID:
    case DATUM_TIME:
        buffer_add_char(out, '"');
        if (datum->kind == DATUM_TIME)
            civil_add_clock(out, civil_from_micros(datum->micros), 0);
        else if (datum->kind == DATUM_BYTES)
            base64_encode(datum->text, out);
        else
            text_add_uuid(out, datum->text);
        buffer_add_char(out, '"');
        return true;
    case DATUM_DATE:
    case DATUM_INSTANT:
        if (datum->micros < 0)
            buffer_add_char(out, '-');
        buffer_add_number(out, (uint64_t)llabs(floor_divide(datum->micros, 1000)));
        return true;
    case DATUM_LIST:
        return json_write_items(datum, writer_for(is_declared), out, why);
    case DATUM_MAP:
        return write_map(datum, out, why);
    default:
        return json_write(datum, out, why);
    }
}

static bool write_value(const struct datum *datum, bool is_declared, struct buffer *out,
                        struct error *why) {
    const char *class = wrapper_of(datum, is_declared);
    if (class == NULL)
        return write_bare(datum, is_declared, out, why);
    buffer_add(out, LITERAL("[\""));
    buffer_add(out, slice_of(class));
    buffer_add(out, LITERAL("\","));
    const bool ok = write_bare(datum, is_declared, out, why);
    buffer_add_char(out, ']');
    return ok;
}

static bool write_declared(const struct datum *datum, struct buffer *out, struct error *why) {
    return write_value(datum, true, out, why);
}

bool jackson_write(const struct datum *datum, struct buffer *out, struct error *why) {
    return write_value(datum, false, out, why);
}

/* An unknown class has the kind DATUM_NULL. */
static struct known_class find_class(struct slice name) {
    FOR_EACH (known_classe, known_classes, LENGTH(known_classes))
        if (slice_equal(name, slice_of(known_classe->name)))
            return *known_classe;
    return (struct known_class){0};
}

/* In `shape`, a 9 stands for any decimal digit and an f for any hexadecimal one. */
static bool has_shape(const struct datum *text, const char *shape) {
    bool fits = text->kind == DATUM_TEXT && text->text.length == strlen(shape);
    for (size_t i = 0; fits && shape[i] != '\0'; i++) {
        const int digit = hex_value(text->text.data[i]);
        fits = shape[i] == 'f'   ? digit >= 0
               : shape[i] == '9' ? digit >= 0 && digit <= 9
                                 : shape[i] == text->text.data[i];
    }
    return fits;
}

/* False unless `bare` is spelled as Jackson spells that class. */
static bool read_scalar(struct known_class class, const struct datum *bare, struct arena *arena,
                        struct datum *out) {
    const bool is_number = bare->kind == DATUM_INTEGER || bare->kind == DATUM_FLOAT;
    struct cell cell = {bare->text, arena, &(struct error){0}, {.bits = class.bits}};
    int64_t millis;
    *out = (struct datum){.kind = class.kind, .bits = class.bits};
    switch (class.kind) {
    case DATUM_INTEGER:
    case DATUM_DECIMAL:
        out->text = bare->text;
        return class.kind == DATUM_DECIMAL ? is_number : bare->kind == DATUM_INTEGER;
    case DATUM_BYTES:
        return bare->kind == DATUM_TEXT && base64_decode_in(arena, bare->text, &out->text);
    case DATUM_DATE:
    case DATUM_INSTANT:
        return datum_is_within(bare, INT64_MAX, &millis) &&
               !__builtin_mul_overflow(millis, 1000, &out->micros);
    default:
        break;
    }
    const bool ok =
        class.kind == DATUM_FLOAT ? (is_number || bare->kind == DATUM_TEXT) && cell_as_float(&cell)
        : class.kind == DATUM_UUID
            ? has_shape(bare, "ffffffff-ffff-ffff-ffff-ffffffffffff") && cell_as_uuid(&cell)
            : class.kind == DATUM_TIME && has_shape(bare, "99:99:99") && cell_as_time(&cell);
    *out = cell.value;
    return ok;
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

struct datum jackson_read(struct decoder *in) {
    struct datum value = json_read(in);
    return !in->has_failed && apply_types(&value, false, in->arena) ? value : decoder_fail(in);
}
