#include "value/decoder.h"

bool decoder_take(struct decoder *decoder, size_t length, struct slice *bytes) {
    if (length > decoder->rest.length)
        return false;
    *bytes = (struct slice){decoder->rest.data, length};
    decoder->rest = slice_from(decoder->rest, length);
    return true;
}

bool decoder_take_big_endian(struct decoder *decoder, size_t length, uint64_t *number) {
    struct slice bytes = {0};
    const bool ok = decoder_take(decoder, length, &bytes);
    *number = 0;
    for (size_t i = 0; i < bytes.length; i++)
        *number = *number << 8 | (unsigned char)bytes.data[i];
    return ok;
}

bool decoder_take_little_endian(struct decoder *decoder, size_t length, uint64_t *number) {
    const bool ok = decoder_take_big_endian(decoder, length, number);
    *number = length > 0 ? __builtin_bswap64(*number) >> (64 - 8 * length) : 0;
    return ok;
}

bool decoder_accept(struct decoder *decoder, struct slice expected) {
    struct slice taken;
    return slice_starts(decoder->rest, expected) && decoder_take(decoder, expected.length, &taken);
}

bool decoder_append(struct decoder *decoder, struct datum *container, struct datum item) {
    if (++decoder->items > DECODE_MAX_ITEMS)
        return false;
    datum_append(container, item, decoder->arena);
    return true;
}

bool decoder_add_field(struct decoder *decoder, struct datum *map, struct slice name,
                       struct datum value) {
    return decoder_append(decoder, map, datum_text(name)) && decoder_append(decoder, map, value);
}

static bool weigh(const struct datum *datum, size_t depth, size_t *items, size_t *bytes) {
    if (depth > DECODE_MAX_DEPTH || ++*items > DECODE_MAX_ITEMS ||
        (*bytes += datum->text.length) > DECODE_MAX_BYTES)
        return false;
    for (size_t i = 0; datum->kind >= DATUM_LIST && i < datum->count; i++)
        if (!weigh(&datum->items[i], depth + 1, items, bytes))
            return false;
    return true;
}

bool datum_is_bounded(const struct datum *datum) {
    return weigh(datum, 0, &(size_t){0}, &(size_t){0});
}
