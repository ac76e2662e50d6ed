#include "base/text.h"
#include "value/formats/php.h"

#include <math.h>

enum {
    SAFE_DIGITS = 18, /* an integer of this length always fits in 64 bits */
    MOST_MARKS = 8    /* the most that a tag and its punctuation take */
};

/* Puts "TAG:NUMBER" into reserved room, and returns its end. */
static inline char *put_head(char *at, char tag, size_t number) {
    *at++ = tag;
    *at++ = ':';
    if (number >= 100) {
        char room[DIGITS_MAX];
        const struct slice digits = decimal(number, room);
        return mempcpy(at, digits.data, digits.length);
    }
    if (number >= 10)
        *at++ = (char)('0' + number / 10);
    *at++ = (char)('0' + number % 10);
    return at;
}

static void add_head(struct buffer *out, char tag, size_t number) {
    const char *end = put_head(buffer_reserve(out, DIGITS_MAX + MOST_MARKS), tag, number);
    out->length = (size_t)(end - out->data);
}

static inline void add_quoted(struct buffer *out, char tag, struct slice bytes, char last) {
    char *at = buffer_reserve(out, bytes.length + DIGITS_MAX + MOST_MARKS);
    at = put_head(at, tag, bytes.length);
    *at++ = ':';
    *at++ = '"';
    if (bytes.length > 0)
        at = mempcpy(at, bytes.data, bytes.length);
    *at++ = '"';
    *at++ = last;
    out->length = (size_t)(at - out->data);
}

static inline void add_number(struct buffer *out, char tag, struct slice spelling) {
    char *at = buffer_reserve(out, spelling.length + MOST_MARKS);
    *at++ = tag;
    *at++ = ':';
    at = mempcpy(at, spelling.data, spelling.length);
    *at++ = ';';
    out->length = (size_t)(at - out->data);
}

static bool write_float(const struct datum *datum, struct buffer *out, struct error *why) {
    const double real = datum->real;
    if (isfinite(real))
        add_number(out, 'd',
                   datum->text.length > 0 ? datum->text : slice_of(show_float(real).text));
    else if (datum->text.length > 0 && php_is_number(datum->text))
        return failure(why, ERROR_FAILED, "PHP's floats cannot hold %s",
                       show_quoted(datum->text).text);
    else
        add_number(out, 'd', slice_of(isnan(real) ? "NAN" : real > 0 ? "INF" : "-INF"));
    return true;
}

static bool write_list(const struct datum *list, struct buffer *out, struct error *why) {
    add_head(out, 'a', list->count);
    buffer_add(out, LITERAL(":{"));
    for (size_t i = 0; i < list->count; i++) {
        add_head(out, 'i', i);
        buffer_add_char(out, ';');
        if (!php_write(&list->items[i], out, why))
            return false;
    }
    buffer_add_char(out, '}');
    return true;
}

static bool write_map(const struct datum *map, struct buffer *out, struct error *why) {
    const bool is_object = map->text.length > 0;
    if (is_object) {
        add_quoted(out, 'O', map->text, ':');
        buffer_add_number(out, map->count / 2);
    } else {
        add_head(out, 'a', map->count / 2);
    }
    buffer_add(out, LITERAL(":{"));
    for (size_t i = 0; i < map->count; i += 2) {
        const struct slice name = map->items[i].text;
        if (!is_object && name.length > 0 && name.data[0] <= '9' && php_is_integer_key(name))
            add_number(out, 'i', name);
        else
            add_quoted(out, 's', name, ';');
        if (!php_write(&map->items[i + 1], out, why))
            return false;
    }
    buffer_add_char(out, '}');
    return true;
}

bool php_write(const struct datum *datum, struct buffer *out, struct error *why) {
    switch (datum->kind) {
    case DATUM_NULL:
        buffer_add(out, LITERAL("N;"));
        return true;
    case DATUM_BOOLEAN:
        add_number(out, 'b', datum->truth ? LITERAL("1") : LITERAL("0"));
        return true;
    case DATUM_INTEGER:
        if (datum->text.length > SAFE_DIGITS && !datum_as_int64(datum, &(int64_t){0}))
            return failure(why, ERROR_FAILED, "PHP's integers cannot hold %s",
                           show_quoted(datum->text).text);
        add_number(out, 'i', datum->text);
        return true;
    case DATUM_FLOAT:
        return write_float(datum, out, why);
    case DATUM_TEXT:
    case DATUM_BYTES:
        add_quoted(out, 's', datum->text, ';');
        return true;
    case DATUM_LIST:
        return write_list(datum, out, why);
    case DATUM_MAP:
        return write_map(datum, out, why);
    default:
        return failure(why, ERROR_FAILED, "PHP has no type for %s", datum_kind_name(datum->kind));
    }
}
