#include "base/text.h"
#include "value/civil_time.h"
#include "value/formats/msgpack.h"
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
