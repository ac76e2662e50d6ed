/* msgpack-c's unpacker will not do here: it allocates for as many items as a header claims before
 * it has seen one, and it stops at 32 levels, which a JSON column can pass. */
#include "value/formats/msgpack.h"

#include "base/text.h"
#include "value/civil_time.h"
#include "value/spelling.h"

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

static bool write_large_integer(const struct packing *packing, struct slice digits) {
    const struct shown copy = show("%.*s", (int)MIN(digits.length, DIGITS_MAX + 1), digits.data);
    errno = 0;
    const uint64_t number = strtoull(copy.text, NULL, 10);
    if (errno != 0 || copy.text[0] == '-')
        return failure(packing->why, ERROR_FAILED,
                       "MessagePack's integers have 64 bits, too few for %s; cast it to text",
                       show_quoted(digits).text);
    msgpack_pack_uint64(PACKER(packing), number);
    return true;
}

static bool write_integer(const struct packing *packing, const struct datum *datum) {
    int64_t number;
    if (!datum_as_int64(datum, &number))
        return write_large_integer(packing, datum->text);
    const int bits = packing->keeps_widths ? datum->bits : 0;
    if (bits == 64)
        msgpack_pack_fix_int64(PACKER(packing), number);
    else if (bits == 32)
        msgpack_pack_fix_int32(PACKER(packing), (int32_t)number);
    else if (bits == 16)
        msgpack_pack_fix_int16(PACKER(packing), (int16_t)number);
    else
        msgpack_pack_int64(PACKER(packing), number);
    return true;
}

/* A numeric, or a number in JSON, may have more digits or a wider range than a double. */
static bool is_spelling_kept(const struct datum *datum) {
    if (datum->text.length == 0 || (datum->text.length <= DBL_DIG && isnormal(datum->real)))
        return true;
    const size_t count = MIN(spelling_significant_digits(datum->text), DBL_DECIMAL_DIG);
    const struct shown kept = show("%.*e", (int)MAX(count, 1) - 1, datum->real);
    return spelling_same_number(slice_of(kept.text), datum->text);
}

static bool write_float(const struct packing *packing, const struct datum *datum) {
    if (datum->bits == 32)
        msgpack_pack_float(PACKER(packing), (float)datum->real);
    else
        msgpack_pack_double(PACKER(packing), datum->real);
    return datum->bits != 0 || is_spelling_kept(datum) ||
           failure(packing->why, ERROR_FAILED,
                   "MessagePack's floats would round %s; cast it to text or float8",
                   show_quoted(datum->text).text);
}

static void write_moment(const struct packing *packing, int64_t micros) {
    const int64_t seconds = floor_divide(micros, MICROS_A_SECOND);
    const msgpack_timestamp stamp = {seconds,
                                     (uint32_t)(micros - seconds * MICROS_A_SECOND) * 1000};
    msgpack_pack_timestamp(PACKER(packing), &stamp);
}

static bool write_value(const struct packing *packing, const struct datum *datum) {
    switch (datum->kind) {
    case DATUM_NULL:
        msgpack_pack_nil(PACKER(packing));
        return true;
    case DATUM_BOOLEAN:
        (datum->truth ? msgpack_pack_true : msgpack_pack_false)(PACKER(packing));
        return true;
    case DATUM_INTEGER:
        return write_integer(packing, datum);
    case DATUM_FLOAT:
        return write_float(packing, datum);
    case DATUM_TEXT:
        msgpack_pack_str(PACKER(packing), datum->text.length);
        buffer_add(packing->out, datum->text);
        return true;
    case DATUM_BYTES:
    case DATUM_UUID:
        msgpack_pack_bin(PACKER(packing), datum->text.length);
        buffer_add(packing->out, datum->text);
        return true;
    case DATUM_DATE:
    case DATUM_TIMESTAMP:
    case DATUM_INSTANT:
        write_moment(packing, datum->micros);
        return true;
    case DATUM_LIST:
        msgpack_pack_array(PACKER(packing), datum->count);
        break;
    case DATUM_MAP:
        msgpack_pack_map(PACKER(packing), datum->count / 2);
        break;
    default:
        return failure(packing->why, ERROR_FAILED, "MessagePack cannot hold %s",
                       datum_kind_name(datum->kind));
    }
    for (size_t i = 0; i < datum->count; i++)
        if (!write_value(packing, &datum->items[i]))
            return false;
    return true;
}

bool msgpack_write(const struct datum *datum, struct buffer *out, struct error *why) {
    return write_value(&(struct packing){out, false, why}, datum);
}

bool msgpack_write_with_widths(const struct datum *datum, struct buffer *out, struct error *why) {
    return write_value(&(struct packing){out, true, why}, datum);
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

/* How many bytes after the tag hold a number, a length or a count. */
static size_t width_after(unsigned tag) {
    return tag < BIN_8 || tag >= NEGATIVE_FIXINT ? 0
           : tag >= MAP_16                       ? 2U << (tag - MAP_16)
           : tag >= ARRAY_16                     ? 2U << (tag - ARRAY_16)
           : tag >= STR_8                        ? 1U << (tag - STR_8)
           : tag >= FIXEXT_1                     ? 0
           : tag >= INT_8                        ? 1U << (tag - INT_8)
           : tag >= UINT_8                       ? 1U << (tag - UINT_8)
           : tag >= FLOAT_32                     ? 4U << (tag - FLOAT_32)
           : tag >= EXT_8                        ? 1U << (tag - EXT_8)
                                                 : 1U << (tag - BIN_8);
}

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
    const size_t width = width_after((unsigned)tag);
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
