/* MessagePack to and from a datum.
 *
 * msgpack-c's unpacker will not do here: it allocates for as many items as a header claims before
 * it has seen one, and it stops at 32 levels, which a JSON column can pass. */
#include "value/codec.h"

#include <errno.h>
#include <float.h>
#include <math.h>
#include <msgpack.h>

struct packing {
    struct buffer *out;
    bool keeps_widths;
    struct error *why;
};

static int add_packed(void *out, const char *bytes, size_t length) {
    buffer_add(out, (struct slice){bytes, length});
    return 0;
}

/* A packer made where it is used lets the compiler inline add_packed. */
#define PACKER(packing) (&(msgpack_packer){(packing)->out, add_packed})

static void write_integer(const struct packing *packing, const struct datum *datum) {
    const int bits = packing->keeps_widths ? datum->bits : 0;
    int64_t number;
    if (!datum_as_int64(datum, &number)) {
        errno = 0;
        const struct shown digits =
            show("%.*s", (int)MIN(datum->text.length, DIGITS_MAX + 1), datum->text.data);
        msgpack_pack_uint64(PACKER(packing), strtoull(digits.text, NULL, 10));
        if (errno != 0 || digits.text[0] == '-')
            datum_refuse(packing->why,
                         "MessagePack's integers have 64 bits, too few for %s; cast it to text",
                         show_quoted(datum->text).text);
    } else if (bits == 64) {
        msgpack_pack_fix_int64(PACKER(packing), number);
    } else if (bits == 32) {
        msgpack_pack_fix_int32(PACKER(packing), (int32_t)number);
    } else if (bits == 16) {
        msgpack_pack_fix_int16(PACKER(packing), (int16_t)number);
    } else {
        msgpack_pack_int64(PACKER(packing), number);
    }
}

/* A numeric, or a number in JSON, may have more digits or a wider range than a double. */
static bool is_spelling_kept(const struct datum *datum) {
    if (datum->text.length == 0 || (datum->text.length <= DBL_DIG && isnormal(datum->real)))
        return true;
    const size_t count = MIN(number_precision(datum->text), DBL_DECIMAL_DIG);
    const struct shown kept = show("%.*e", (int)MAX(count, 1) - 1, datum->real);
    return numbers_are_equal(slice_of(kept.text), datum->text);
}

static void write_float(const struct packing *packing, const struct datum *datum) {
    if (datum->bits == 32)
        msgpack_pack_float(PACKER(packing), (float)datum->real);
    else
        msgpack_pack_double(PACKER(packing), datum->real);
    if (datum->bits == 0 && !is_spelling_kept(datum))
        datum_refuse(packing->why, "MessagePack's floats would round %s; cast it to text or float8",
                     show_quoted(datum->text).text);
}

static void write_moment(const struct packing *packing, int64_t micros) {
    const int64_t seconds = floor_divide(micros, MICROS_A_SECOND);
    const msgpack_timestamp stamp = {seconds,
                                     (uint32_t)(micros - seconds * MICROS_A_SECOND) * 1000};
    msgpack_pack_timestamp(PACKER(packing), &stamp);
}

static void write_value(const struct packing *packing, const struct datum *datum) {
    const enum datum_kind kind = datum->kind;
    if (kind == DATUM_TEXT)
        msgpack_pack_str_with_body(PACKER(packing), datum->text.data, datum->text.length);
    else if (kind == DATUM_INTEGER)
        write_integer(packing, datum);
    else if (kind == DATUM_NULL)
        msgpack_pack_nil(PACKER(packing));
    else if (kind == DATUM_BOOLEAN)
        (datum->truth ? msgpack_pack_true : msgpack_pack_false)(PACKER(packing));
    else if (kind == DATUM_FLOAT)
        write_float(packing, datum);
    else if (kind == DATUM_BYTES || kind == DATUM_UUID)
        msgpack_pack_bin_with_body(PACKER(packing), datum->text.data, datum->text.length);
    else if (kind == DATUM_DATE || kind == DATUM_TIMESTAMP || kind == DATUM_INSTANT)
        write_moment(packing, datum->micros);
    else if (kind == DATUM_LIST)
        msgpack_pack_array(PACKER(packing), datum->count);
    else if (kind == DATUM_MAP)
        msgpack_pack_map(PACKER(packing), datum->count / 2);
    else
        datum_refuse(packing->why, "MessagePack cannot hold %s", datum_kind_name(kind));
    for (size_t i = 0; kind >= DATUM_LIST && i < datum->count; i++)
        write_value(packing, &datum->items[i]);
}

void msgpack_write(const struct datum *datum, struct buffer *out, struct error *why) {
    write_value(&(struct packing){out, false, why}, datum);
}

void msgpack_write_with_widths(const struct datum *datum, struct buffer *out, struct error *why) {
    write_value(&(struct packing){out, true, why}, datum);
}

/* The first byte of each family. Within one, each next byte doubles the width of what follows. */
enum msgpack_tag {
    FIXMAP = 0x80,
    FIXARRAY = 0x90,
    FIXSTR = 0xa0,
    NIL = 0xc0,
    FALSE_VALUE = 0xc2,
    BIN_8 = 0xc4,
    EXT_8 = 0xc7,
    FLOAT_32 = 0xca,
    UINT_8 = 0xcc,
    INT_8 = 0xd0,
    FIXEXT_1 = 0xd4,
    STR_8 = 0xd9,
    ARRAY_16 = 0xdc,
    MAP_16 = 0xde,
    NEGATIVE_FIXINT = 0xe0,
};

enum { TIMESTAMP_EXTENSION = -1 };

/* How many bytes after each tag from NIL on hold a number, a length or a count. */
static const uint8_t widths[NEGATIVE_FIXINT - NIL] = {
    0, 0, 0, 0, 1, 2, 4, 1, 2, 4, 4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 0, 0, 0, 0, 0, 1, 2, 4, 2, 4, 2, 4};

/* Nanoseconds are dropped, as PostgreSQL has none. */
static struct datum read_timestamp(struct decoder *in, struct slice bytes) {
    const int64_t most_seconds = INT64_MAX / MICROS_A_SECOND - 2 * 86400;
    const msgpack_object object = {
        MSGPACK_OBJECT_EXT, {.ext = {TIMESTAMP_EXTENSION, (uint32_t)bytes.length, bytes.data}}};
    msgpack_timestamp stamp;
    if (!msgpack_object_to_timestamp(&object, &stamp) || stamp.tv_nsec >= 1000 * MICROS_A_SECOND ||
        stamp.tv_sec > most_seconds || stamp.tv_sec < -most_seconds)
        return decoder_fail(in);
    return (struct datum){DATUM_INSTANT,
                          .micros = stamp.tv_sec * MICROS_A_SECOND + stamp.tv_nsec / 1000};
}

static struct datum read_extension(struct decoder *in, uint64_t length) {
    const int type = (int)sign_extend(decoder_big_endian(in, 1), 1);
    const struct slice bytes = decoder_take(in, length);
    if (type == TIMESTAMP_EXTENSION)
        return read_timestamp(in, bytes);
    struct datum list = datum_of(DATUM_LIST, slice_of(arena_printf(in->arena, "ext%d", type)));
    decoder_append(in, &list, datum_of(DATUM_BYTES, bytes));
    return list;
}

/* An integer's width is not kept, since writers choose it freely. */
struct datum msgpack_read(struct decoder *in) {
    const uint64_t tag = decoder_big_endian(in, 1);
    const size_t width = tag >= NIL && tag < NEGATIVE_FIXINT ? widths[tag - NIL] : 0;
    const uint64_t number = decoder_big_endian(in, width);
    if (tag < FIXMAP || tag >= NEGATIVE_FIXINT)
        return datum_integer(sign_extend(tag, 1), in->arena);
    const uint64_t count = width > 0 ? number : tag % (tag < FIXSTR ? 16 : 32);
    if (tag < FIXARRAY || tag >= MAP_16)
        return decoder_items(in, (struct datum){.kind = DATUM_MAP}, 2 * count, msgpack_read);
    if (tag < FIXSTR || tag >= ARRAY_16)
        return decoder_items(in, (struct datum){.kind = DATUM_LIST}, count, msgpack_read);
    if (tag < NIL || tag >= STR_8)
        return datum_text(decoder_take(in, count));
    if (tag >= FIXEXT_1)
        return read_extension(in, 1U << (tag - FIXEXT_1));
    if (tag >= INT_8)
        return datum_integer(sign_extend(number, width), in->arena);
    if (tag >= UINT_8)
        return datum_of(DATUM_INTEGER, slice_of(arena_printf(in->arena, "%ju", (uintmax_t)number)));
    if (tag >= FLOAT_32)
        return datum_float_of_bits(number, width);
    if (tag >= EXT_8)
        return read_extension(in, number);
    if (tag >= BIN_8)
        return datum_of(DATUM_BYTES, decoder_take(in, number));
    if (tag >= FALSE_VALUE)
        return datum_boolean(tag != FALSE_VALUE);
    return tag == NIL ? (struct datum){0} : decoder_fail(in); /* one byte is never used */
}
