#include "value/formats/php.h"

#include <ctype.h>
#include <math.h>

bool php_is_class_name(struct slice name) {
    for (size_t i = 0; i < name.length; i++) {
        const unsigned char byte = (unsigned char)name.data[i];
        if (byte < 0x80 && !isalnum(byte) && byte != '_' && (byte != '\\' || i == 0))
            return false;
    }
    return name.length > 0;
}

/* Whether PHP turns this array key into an integer, as it does "7" but not "07". */
static bool php_is_integer_key(struct slice key) {
    struct datum integer;
    return datum_from_digits(key, &integer) &&
           (key.data[key.data[0] == '-'] != '0' || key.length == 1) &&
           datum_is_within(&integer, INT64_MAX, &(int64_t){0});
}

bool php_is_number(struct slice text) {
    SCOPED(buffer) copy = {0};
    buffer_add(&copy, text);
    char *end = buffer_text(&copy);
    if (text.length > 0 && strspn(end, "0123456789+-.eE") == text.length)
        strtod(copy.data, &end);
    return text.length > 0 && end == copy.data + text.length;
}

struct datum php_string(struct slice bytes) {
    return (struct datum){.kind = text_is_valid(bytes) ? DATUM_TEXT : DATUM_BYTES, .text = bytes};
}

struct datum php_key(struct slice name, bool of_object) {
    if (!of_object && php_is_integer_key(name))
        return datum_of(DATUM_INTEGER, name);
    /* A protected field has NUL, * and NUL before its name, and a private one its class for *. */
    const char *mark_end = of_object && name.length > 2 && name.data[0] == '\0'
                               ? memchr(name.data + 1, '\0', name.length - 1)
                               : NULL;
    return php_string(mark_end != NULL ? slice_from(name, (size_t)(mark_end + 1 - name.data))
                                       : name);
}

struct datum php_array(struct datum map) {
    const size_t count = map.count / 2;
    for (size_t i = 0; i < count; i++)
        if (!slice_equal(map.items[2 * i].text, DECIMAL(i)))
            return map;
    for (size_t i = 0; i < count; i++)
        map.items[i] = map.items[2 * i + 1];
    return (struct datum){DATUM_LIST, .items = map.items, .count = count};
}

struct datum php_numbered(struct decoder *in, item_reader *read) {
    const size_t index = in->values.count;
    datum_append(&in->values, datum_of(DATUM_MAP, DECODE_CYCLE), in->arena);
    const struct datum value = read(in);
    return in->values.items[index] = value;
}

struct datum php_recall(struct decoder *in, uint64_t number) {
    const struct datum value = decoder_recall(in, &in->values, number);
    return value.kind == DATUM_MAP && slice_equal(value.text, DECODE_CYCLE) ? decoder_fail(in)
                                                                            : value;
}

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

static void write_float(const struct datum *datum, struct buffer *out, struct error *why) {
    const double real = datum->real;
    if (isfinite(real))
        add_number(out, 'd',
                   datum->text.length > 0 ? datum->text : slice_of(show_float(real).text));
    else if (number_is_finite(datum->text))
        datum_refuse(why, "PHP's floats cannot hold %s", show_quoted(datum->text).text);
    else
        add_number(out, 'd', slice_of(isnan(real) ? "NAN" : real > 0 ? "INF" : "-INF"));
}

/* A list is an array whose keys count from 0. */
static void write_items(const struct datum *datum, struct buffer *out, struct error *why) {
    const bool is_map = datum->kind == DATUM_MAP, is_object = is_map && datum->text.length > 0;
    const size_t count = is_map ? datum->count / 2 : datum->count;
    if (is_object) {
        add_quoted(out, 'O', datum->text, ':');
        buffer_add_number(out, count);
    } else {
        add_head(out, 'a', count);
    }
    buffer_add(out, LITERAL(":{"));
    for (size_t i = 0; i < count; i++) {
        const struct slice name = is_map ? datum->items[2 * i].text : (struct slice){0};
        if (!is_map)
            add_number(out, 'i', DECIMAL(i));
        else if (!is_object && name.length > 0 && name.data[0] <= '9' && php_is_integer_key(name))
            add_number(out, 'i', name);
        else
            add_quoted(out, 's', name, ';');
        php_write(&datum->items[is_map ? 2 * i + 1 : i], out, why);
    }
    buffer_add_char(out, '}');
}

void php_write(const struct datum *datum, struct buffer *out, struct error *why) {
    if (datum->kind == DATUM_TEXT || datum->kind == DATUM_BYTES)
        add_quoted(out, 's', datum->text, ';');
    else if (datum->kind == DATUM_INTEGER &&
             (datum->text.length <= SAFE_DIGITS || datum_as_int64(datum, &(int64_t){0})))
        add_number(out, 'i', datum->text);
    else if (datum->kind == DATUM_INTEGER)
        datum_refuse(why, "PHP's integers cannot hold %s", show_quoted(datum->text).text);
    else if (datum->kind == DATUM_NULL)
        buffer_add(out, LITERAL("N;"));
    else if (datum->kind == DATUM_BOOLEAN)
        add_number(out, 'b', datum->truth ? LITERAL("1") : LITERAL("0"));
    else if (datum->kind == DATUM_FLOAT)
        write_float(datum, out, why);
    else if (datum->kind >= DATUM_LIST)
        write_items(datum, out, why);
    else
        datum_refuse(why, "PHP has no type for %s", datum_kind_name(datum->kind));
}

static struct slice take_until(struct decoder *in, char end) {
    const char *found = slice_find(in->rest, (struct slice){&end, 1});
    const struct slice word =
        decoder_take(in, found != NULL ? (size_t)(found - in->rest.data) : SIZE_MAX);
    decoder_take(in, 1);
    return word;
}

static size_t take_size(struct decoder *in, char end) {
    const struct slice word = take_until(in, end);
    uint64_t size = 0;
    decoder_require(in, php_is_integer_key(word) && decimal_read(word, UINT32_MAX, &size));
    return size;
}

/* 3:"abc" or 3:{abc}, between the marks that are given. */
static struct slice take_sized(struct decoder *in, const char *before, const char *after) {
    const size_t length = take_size(in, ':');
    decoder_expect(in, slice_of(before));
    const struct slice bytes = decoder_take(in, length);
    decoder_expect(in, slice_of(after));
    return bytes;
}

static struct datum read_integer(struct decoder *in) {
    const struct slice word = take_until(in, ';');
    if (slice_equal(word, LITERAL("-0")))
        return datum_of(DATUM_INTEGER, LITERAL("0"));
    decoder_require(in,
                    php_is_integer_key(word) || slice_equal(word, LITERAL("-9223372036854775808")));
    return datum_of(DATUM_INTEGER, word);
}

static struct datum read_float(struct decoder *in) {
    const struct slice word = take_until(in, ';');
    decoder_require(in, php_is_number(word) || slice_equal(word, LITERAL("NAN")) ||
                            slice_equal(word, LITERAL("INF")) ||
                            slice_equal(word, LITERAL("-INF")));
    return (struct datum){DATUM_FLOAT, .real = number_to_double(word)};
}

static struct datum read_key(struct decoder *in, bool of_object) {
    if (decoder_accept(in, LITERAL("i:")))
        return read_integer(in);
    decoder_expect(in, LITERAL("s:"));
    return php_key(take_sized(in, "\"", "\";"), of_object);
}

static item_reader read_value;

/* 2:{KEY VALUE KEY VALUE} */
static struct datum read_pairs(struct decoder *in, struct slice class_name) {
    struct datum map = datum_of(DATUM_MAP, class_name);
    size_t count = take_size(in, ':');
    for (decoder_expect(in, LITERAL("{")); count > 0 && !in->has_failed; count--) {
        decoder_append(in, &map, read_key(in, class_name.length > 0));
        decoder_append(in, &map, decoder_nested(in, read_value));
    }
    decoder_expect(in, LITERAL("}"));
    return map;
}

/* Only the class can read what its serialize() method made, so that stays one string. It may
 * number values that are not seen here, so later numbers are lost. */
static struct datum read_object(struct decoder *in, bool has_own_format) {
    struct datum object = datum_of(DATUM_MAP, take_sized(in, "\"", "\":"));
    decoder_require(in, php_is_class_name(object.text));
    if (!has_own_format)
        return read_pairs(in, object.text);
    in->last_known = MIN(in->last_known, in->values.count);
    datum_add_field(&object, "serialized", php_string(take_sized(in, "{", "}")), in->arena);
    return object;
}

/* Every value has a number, and a reference counts them from 1. */
static struct datum read_reference(struct decoder *in) {
    const size_t number = take_size(in, ';');
    return number <= in->last_known ? php_recall(in, number - 1) : decoder_fail(in);
}

static struct datum read_tagged(struct decoder *in) {
    const uint64_t tag = decoder_big_endian(in, 1);
    decoder_expect(in, tag == 'N' ? LITERAL(";") : LITERAL(":"));
    switch (tag) {
    case 'N':
        return (struct datum){0};
    case 'b': {
        const size_t truth = take_size(in, ';');
        return truth <= 1 ? datum_boolean(truth) : decoder_fail(in);
    }
    case 'i':
        return read_integer(in);
    case 'd':
        return read_float(in);
    case 's':
        return php_string(take_sized(in, "\"", "\";"));
    case 'E':
        return datum_of(DATUM_SYMBOL, take_sized(in, "\"", "\";"));
    case 'a':
        return php_array(read_pairs(in, (struct slice){0}));
    case 'O':
    case 'C':
        return read_object(in, tag == 'C');
    default:
        return tag == 'r' ? read_reference(in) : decoder_fail(in);
    }
}

/* R is the one kind that gets no number. */
static struct datum read_value(struct decoder *in) {
    return decoder_accept(in, LITERAL("R:")) ? read_reference(in) : php_numbered(in, read_tagged);
}

struct datum php_read(struct decoder *in) {
    in->last_known = SIZE_MAX;
    return decoder_accept(in, LITERAL("\0\0\0\2")) ? php_read_igbinary(in) : read_value(in);
}
