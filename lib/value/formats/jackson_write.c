#include "base/base64.h"
#include "base/text.h"
#include "value/civil_time.h"
#include "value/formats/jackson.h"
#include "value/formats/java.h"
#include "value/formats/json.h"
#include "value/json.h"

#include <math.h>

/* The class to wrap a value in, or NULL. A final class needs none where a field declares it. */
static const char *wrapper_of(const struct datum *datum, bool is_declared) {
    switch (datum->kind) {
    case DATUM_INTEGER: {
        const unsigned bits = java_integer_bits(datum, &(int64_t){0});
        if (bits == 0)
            return "java.math.BigInteger";
        return is_declared || bits == 32 ? NULL : bits == 16 ? "java.lang.Short" : "java.lang.Long";
    }
    case DATUM_FLOAT:
        if (is_declared || (datum->bits != 32 && isfinite(datum->real)))
            return NULL;
        return datum->bits == 32 ? "java.lang.Float" : "java.lang.Double";
    case DATUM_BYTES:
        return is_declared ? NULL : "[B";
    case DATUM_UUID:
        return is_declared ? NULL : "java.util.UUID";
    case DATUM_DECIMAL:
        return "java.math.BigDecimal";
    case DATUM_DATE:
        return "java.sql.Date";
    case DATUM_TIME:
        return "java.sql.Time";
    case DATUM_INSTANT:
        return "java.sql.Timestamp";
    case DATUM_LIST:
        return "java.util.ArrayList";
    default:
        return NULL;
    }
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

static void add_quoted(struct buffer *out, const struct datum *datum) {
    buffer_add_char(out, '"');
    if (datum->kind == DATUM_TIME) {
        civil_add_clock(out, civil_from_micros(datum->micros), 0);
    } else if (datum->kind == DATUM_BYTES) {
        base64_encode(datum->text, out);
    } else {
        text_add_uuid(out, datum->text);
    }
    buffer_add_char(out, '"');
}

static bool write_value(const struct datum *datum, bool is_declared, struct buffer *out,
                        struct error *why);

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
        if (!write_value(&map->items[i + 1], has_class, out, why))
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
        add_quoted(out, datum);
        return true;
    case DATUM_DATE:
    case DATUM_INSTANT:
        if (datum->micros < 0)
            buffer_add_char(out, '-');
        buffer_add_number(out, (uint64_t)llabs(floor_divide(datum->micros, 1000)));
        return true;
    case DATUM_LIST:
        buffer_add_char(out, '[');
        for (size_t i = 0; i < datum->count; i++) {
            if (i > 0)
                buffer_add_char(out, ',');
            if (!write_value(&datum->items[i], is_declared, out, why))
                return false;
        }
        buffer_add_char(out, ']');
        return true;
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

bool jackson_write(const struct datum *datum, struct buffer *out, struct error *why) {
    return write_value(datum, false, out, why);
}
