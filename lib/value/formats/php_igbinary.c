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

static bool accept_tag(struct decoder *in, unsigned tag) {
    return slice_accept(&in->rest, (char)tag);
}

/* Takes one of the three tags that begin at `first`, with its number, or else takes nothing. */
static bool accept_sized(struct decoder *in, enum igbinary_tag first, uint64_t *number) {
    for (unsigned i = 0; i < WIDTHS; i++)
        if (in->rest.length > 1U << i && accept_tag(in, first + i)) {
            *number = decoder_big_endian(in, 1U << i);
            return true;
        }
    return false;
}

static bool accept_integer(struct decoder *in, struct datum *out) {
    for (unsigned i = 0; i < 2 * (WIDTHS + 1); i++) {
        const size_t width = 1U << i / 2;
        const unsigned tag = (i / 2 < WIDTHS ? TAG_INTEGER + i : TAG_WIDE_INTEGER + i % 2);
        if (in->rest.length > width && accept_tag(in, tag)) {
            const uint64_t size = decoder_big_endian(in, width);
            *out = datum_integer((int64_t)(i % 2 == 0 ? size : 0 - size), in->arena);
            return true;
        }
    }
    return false;
}

/* A string is spelled once, and after that named by its number. */
static struct datum read_name(struct decoder *in, enum igbinary_tag spelled,
                              enum igbinary_tag same) {
    uint64_t number = 0;
    if (accept_sized(in, same, &number)) {
        const struct datum name = decoder_recall(in, &in->names, number);
        return decoder_charge(in, name.text.length / 16) ? name : datum_text(LITERAL(""));
    }
    decoder_require(in, accept_sized(in, spelled, &number));
    const struct datum name = php_string(decoder_take(in, number));
    datum_append(&in->names, name, in->arena);
    return name;
}

static struct datum read_string(struct decoder *in) {
    return accept_tag(in, TAG_EMPTY_STRING) ? datum_text(LITERAL(""))
                                            : read_name(in, TAG_STRING, TAG_SAME_STRING);
}

static struct datum read_pairs(struct decoder *in, struct slice class_name) {
    struct datum map = datum_of(DATUM_MAP, class_name), key;
    uint64_t count = 0;
    decoder_require(in, accept_sized(in, TAG_ARRAY, &count));
    for (; count > 0 && !in->has_failed; count--) {
        if (accept_tag(in, TAG_NULL)) /* a field that __sleep() names and the object lacks */
            continue;
        if (!accept_integer(in, &key))
            key = php_key(read_string(in).text, class_name.length > 0);
        decoder_append(in, &map, key);
        decoder_append(in, &map, decoder_nested(in, php_read_igbinary));
    }
    return map;
}

static struct datum read_object(struct decoder *in) {
    struct datum object =
        datum_of(DATUM_MAP, read_name(in, TAG_OBJECT, TAG_OBJECT_OF_SAME_CLASS).text);
    uint64_t length;
    decoder_require(in, php_is_class_name(object.text));
    if (accept_sized(in, TAG_OWN_FORMAT, &length)) {
        datum_add_field(&object, "serialized", php_string(decoder_take(in, length)), in->arena);
        return object;
    }
    if (!accept_tag(in, TAG_ENUM_CASE))
        return read_pairs(in, object.text);
    struct buffer both = {0};
    buffer_add(&both, object.text);
    buffer_add_char(&both, ':');
    buffer_add(&both, read_string(in).text);
    return datum_of(DATUM_SYMBOL, buffer_move(&both, in->arena));
}

static struct datum read_array(struct decoder *in) {
    return php_array(read_pairs(in, (struct slice){0}));
}

static struct datum read_scalar(struct decoder *in) {
    struct datum datum = {0};
    if (accept_tag(in, TAG_NULL) || accept_integer(in, &datum))
        return datum;
    const bool truth = accept_tag(in, TAG_TRUE);
    if (truth || accept_tag(in, TAG_FALSE))
        return datum_boolean(truth);
    if (!accept_tag(in, TAG_FLOAT))
        return read_string(in);
    return (struct datum){DATUM_FLOAT,
                          .real = datum_float_of_bits(decoder_big_endian(in, 8), 8).real};
}

/* Arrays, objects and what is shared get a number. */
struct datum php_read_igbinary(struct decoder *in) {
    const bool is_shared = accept_tag(in, TAG_SHARED);
    uint64_t number;
    if (accept_sized(in, TAG_SAME_VALUE, &number) || accept_sized(in, TAG_SAME_OBJECT, &number))
        return php_recall(in, number);
    const unsigned tag = in->rest.length > 0 ? (unsigned char)in->rest.data[0] : TAG_NULL;
    if (tag >= TAG_ARRAY && tag < TAG_OWN_FORMAT)
        return php_numbered(in, tag < TAG_OBJECT ? read_array : read_object);
    return is_shared ? php_numbered(in, read_scalar) : read_scalar(in);
}
