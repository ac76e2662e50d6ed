/* Reads igbinary, which Symfony writes in place of serialize() wherever that extension is loaded.
 */
#include "value/formats/php.h"

/* Where three tags follow each other, a number of 1, 2 or 4 bytes comes after them. */
enum igbinary_tag {
    TAG_NULL = 0x00,
    TAG_SAME_VALUE = 0x01,
    TAG_FALSE = 0x04,
    TAG_TRUE = 0x05,
    TAG_INTEGER = 0x06, /* three widths, each positive and then negative */
    TAG_FLOAT = 0x0c,
    TAG_EMPTY_STRING = 0x0d,
    TAG_SAME_STRING = 0x0e,
    TAG_STRING = 0x11,
    TAG_ARRAY = 0x14,
    TAG_OBJECT = 0x17,
    TAG_OBJECT_OF_SAME_CLASS = 0x1a,
    TAG_OWN_FORMAT = 0x1d,
    TAG_WIDE_INTEGER = 0x20, /* positive and then negative */
    TAG_SAME_OBJECT = 0x22,
    TAG_SHARED = 0x25, /* the next value is one that PHP's & refers to */
    TAG_ENUM_CASE = 0x27,
};

enum { WIDTHS = 3 };

struct igbinary {
    struct decoder *in;
    struct php_slots strings, values; /* values are arrays, objects and what is shared */
    size_t repeated_bytes;
};

static bool accept_tag(struct decoder *in, unsigned tag) {
    return slice_accept(&in->rest, (char)tag);
}

/* Takes one of the three tags that begin at `first`, with its number, or else takes nothing. */
static bool accept_sized(struct decoder *in, enum igbinary_tag first, uint64_t *number) {
    for (unsigned i = 0; i < WIDTHS; i++)
        if (in->rest.length > 1U << i && accept_tag(in, first + i))
            return decoder_take_big_endian(in, 1U << i, number);
    return false;
}

static bool accept_integer(struct decoder *in, struct datum *out) {
    for (unsigned i = 0; i < 2 * (WIDTHS + 1); i++) {
        const size_t width = 1U << i / 2;
        const unsigned tag = (i / 2 < WIDTHS ? TAG_INTEGER + i : TAG_WIDE_INTEGER + i % 2);
        uint64_t size;
        if (in->rest.length > width && accept_tag(in, tag)) {
            decoder_take_big_endian(in, width, &size);
            *out = datum_integer((int64_t)(i % 2 == 0 ? size : 0 - size), in->arena);
            return true;
        }
    }
    return false;
}

/* A string is spelled once, and after that named by its number. */
static bool read_name(struct igbinary *reader, enum igbinary_tag spelled, enum igbinary_tag same,
                      struct datum *out) {
    uint64_t number;
    struct slice bytes;
    if (accept_sized(reader->in, same, &number))
        return php_slots_get(&reader->strings, number, out) &&
               (reader->repeated_bytes += out->text.length) <= DECODE_MAX_BYTES;
    if (!accept_sized(reader->in, spelled, &number) || !decoder_take(reader->in, number, &bytes))
        return false;
    *out = php_string(bytes);
    php_slots_fill(&reader->strings, php_slots_open(&reader->strings), *out);
    return true;
}

static bool read_string(struct igbinary *reader, struct datum *out) {
    *out = datum_text(LITERAL(""));
    return accept_tag(reader->in, TAG_EMPTY_STRING) ||
           read_name(reader, TAG_STRING, TAG_SAME_STRING, out);
}

static bool read_key(struct igbinary *reader, bool of_object, struct datum *out) {
    if (accept_integer(reader->in, out))
        return true;
    if (!read_string(reader, out))
        return false;
    *out = php_key(out->text, of_object);
    return true;
}

static bool read_value(struct igbinary *reader, struct datum *out);

static bool read_pairs(struct igbinary *reader, struct datum *map) {
    struct decoder *in = reader->in;
    uint64_t count;
    if (!accept_sized(in, TAG_ARRAY, &count) || !decoder_enter(in))
        return false;
    for (struct datum item; count > 0; count--) {
        if (accept_tag(in, TAG_NULL)) /* a field that __sleep() names and the object lacks */
            continue;
        if (!read_key(reader, map->text.length > 0, &item) || !decoder_append(in, map, item) ||
            !read_value(reader, &item) || !decoder_append(in, map, item))
            return false;
    }
    decoder_leave(in);
    return true;
}

static bool read_object(struct igbinary *reader, struct datum *out) {
    struct decoder *in = reader->in;
    struct datum name;
    struct slice bytes;
    uint64_t length;
    if (!read_name(reader, TAG_OBJECT, TAG_OBJECT_OF_SAME_CLASS, &name) ||
        !php_is_class_name(name.text))
        return false;
    *out = (struct datum){.kind = DATUM_MAP, .text = name.text};
    if (accept_sized(in, TAG_OWN_FORMAT, &length))
        return decoder_take(in, length, &bytes) &&
               decoder_add_field(in, out, LITERAL("serialized"), php_string(bytes));
    if (!accept_tag(in, TAG_ENUM_CASE))
        return read_pairs(reader, out);
    if (!read_string(reader, &name))
        return false;
    struct buffer both = {0};
    buffer_add(&both, out->text);
    buffer_add(&both, LITERAL(":"));
    buffer_add(&both, name.text);
    *out = (struct datum){.kind = DATUM_SYMBOL, .text = buffer_move(&both, in->arena)};
    return true;
}

static bool read_scalar(struct igbinary *reader, struct datum *out) {
    struct decoder *in = reader->in;
    uint64_t bits;
    *out = (struct datum){0};
    if (accept_tag(in, TAG_NULL) || accept_integer(in, out))
        return true;
    *out = (struct datum){.kind = DATUM_BOOLEAN, .truth = accept_tag(in, TAG_TRUE)};
    if (out->truth || accept_tag(in, TAG_FALSE))
        return true;
    if (!accept_tag(in, TAG_FLOAT))
        return read_string(reader, out);
    const bool ok = decoder_take_big_endian(in, sizeof bits, &bits);
    *out = (struct datum){.kind = DATUM_FLOAT};
    memcpy(&out->real, &bits, sizeof bits);
    return ok;
}

static bool read_array(struct igbinary *reader, struct datum *out) {
    *out = (struct datum){.kind = DATUM_MAP};
    if (!read_pairs(reader, out))
        return false;
    php_make_list_if_counted(out);
    return true;
}

static bool read_value(struct igbinary *reader, struct datum *out) {
    struct decoder *in = reader->in;
    const bool is_shared = accept_tag(in, TAG_SHARED);
    uint64_t number;
    if (accept_sized(in, TAG_SAME_VALUE, &number) || accept_sized(in, TAG_SAME_OBJECT, &number))
        return php_slots_get(&reader->values, number, out);
    const unsigned tag = in->rest.length > 0 ? (unsigned char)in->rest.data[0] : TAG_NULL;
    const bool is_scalar = tag < TAG_ARRAY || tag >= TAG_OWN_FORMAT;
    if (is_scalar && !is_shared)
        return read_scalar(reader, out);
    number = php_slots_open(&reader->values);
    if (!(is_scalar ? read_scalar : tag < TAG_OBJECT ? read_array : read_object)(reader, out))
        return false;
    php_slots_fill(&reader->values, number, *out);
    return true;
}

bool php_read_igbinary(struct decoder *decoder, struct datum *out) {
    struct igbinary reader = {.in = decoder};
    const bool ok = decoder_accept(decoder, LITERAL("\0\0\0\2")) && read_value(&reader, out);
    free(reader.strings.at);
    free(reader.values.at);
    return ok;
}
