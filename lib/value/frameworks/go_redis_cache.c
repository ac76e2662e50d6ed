/* go-redis/cache stores nil, a string and a []byte bare. Anything else is MessagePack, with a last
 * byte that says how it is compressed. */
#include "value/datum.h"
#include "value/formats/msgpack.h"
#include "value/recognition.h"

/* Unpacks a block of S2, the extension of Snappy that Go programs use. No C library reads it. */

/* The low two bits of each element's first byte. */
enum element { ELEMENT_LITERAL, ELEMENT_COPY_1, ELEMENT_COPY_2, ELEMENT_COPY_4 };

struct unpacking {
    struct decoder input;
    struct buffer plain; /* grows with what is read, and not by what the header claims */
    uint64_t size;
    uint64_t offset; /* of the last copy */
};

static bool take_size(struct decoder *input, uint64_t *size) {
    uint64_t byte;
    for (unsigned shift = 0; shift < 32 && decoder_take_big_endian(input, 1, &byte); shift += 7) {
        *size |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return *size <= DECODE_MAX_BYTES;
    }
    return false;
}

/* A code from 60 on says how many bytes hold the length. */
static bool add_literal(struct unpacking *state, uint64_t code) {
    struct slice bytes;
    if ((code >= 60 && !decoder_take_little_endian(&state->input, code - 59, &code)) ||
        !decoder_take(&state->input, code + 1, &bytes))
        return false;
    buffer_add(&state->plain, bytes);
    return true;
}

/* Byte by byte, because a copy may overlap its own output. */
static bool add_copy(struct unpacking *state, uint64_t length) {
    struct buffer *plain = &state->plain;
    if (state->offset == 0 || state->offset > plain->length || length > state->size - plain->length)
        return false;
    buffer_reserve(plain, length);
    for (; length > 0; length--, plain->length++)
        plain->data[plain->length] = plain->data[plain->length - state->offset];
    return true;
}

/* An offset of zero repeats the last one, and then a length from 5 on has more bytes. */
static bool add_short_copy(struct unpacking *state, uint64_t code) {
    static const uint64_t least_lengths[] = {4, 1 << 8, 1 << 16};
    uint64_t offset, length = code & 7, extra;
    if (!decoder_take_little_endian(&state->input, 1, &offset))
        return false;
    offset |= code >> 3 << 8;
    if (offset != 0) {
        state->offset = offset;
    } else if (length >= 5) {
        if (!decoder_take_little_endian(&state->input, length - 4, &extra))
            return false;
        length = least_lengths[length - 5] + extra;
    }
    return add_copy(state, length + 4);
}

static bool add_element(struct unpacking *state, uint64_t tag) {
    const enum element element = tag & 3;
    if (element == ELEMENT_LITERAL)
        return add_literal(state, tag >> 2);
    if (element == ELEMENT_COPY_1)
        return add_short_copy(state, tag >> 2);
    return decoder_take_little_endian(&state->input, element == ELEMENT_COPY_2 ? 2 : 4,
                                      &state->offset) &&
           add_copy(state, (tag >> 2) + 1);
}

/* False if the block is damaged, or would grow past DECODE_MAX_BYTES. */
static bool s2_decompress(struct slice block, struct arena *arena, struct slice *plain) {
    struct unpacking state = {.input = {.rest = block}};
    bool ok = take_size(&state.input, &state.size);
    for (uint64_t tag; ok && decoder_take_big_endian(&state.input, 1, &tag);)
        ok = add_element(&state, tag) && state.plain.length <= state.size;
    ok = ok && state.plain.length == state.size;
    if (ok)
        *plain = arena_slice(arena, buffer_slice(&state.plain));
    buffer_free(&state.plain);
    return ok;
}

enum { NOT_COMPRESSED, S2_COMPRESSED };

static bool add_prefix(const struct cache_rule *rule, struct buffer *out, struct error *err) {
    (void)out;
    return (rule->prefix == NULL && rule->version == NULL) ||
           failure(err, ERROR_PLAN,
                   "go-redis-cache has no prefix or version; write the whole key in the tier");
}

static bool write_entry(const struct value_rule *rule, const struct datum *datum,
                        struct buffer *out, struct error *why) {
    (void)rule;
    if (datum->kind == DATUM_NULL || datum->kind == DATUM_TEXT || datum->kind == DATUM_BYTES) {
        buffer_add(out, datum->text);
        return true;
    }
    if (!msgpack_write_with_widths(datum, out, why))
        return false;
    buffer_add_char(out, NOT_COMPRESSED);
    return true;
}

static bool read_packed(const struct value_rule *rule, struct slice stored, struct arena *arena,
                        struct datum *out) {
    struct slice packed = {stored.data, stored.length - 1};
    const char method = stored.data[packed.length];
    return (method == NOT_COMPRESSED ||
            (method == S2_COMPRESSED && s2_decompress(packed, arena, &packed))) &&
           codec_read(rule, packed, arena, out);
}

/* Any bytes could be a bare string, so they count as one only where the plan could write one. */
static bool read_entry(const struct value_rule *rule, struct slice stored, struct arena *arena,
                       struct datum *out) {
    *out = (struct datum){0};
    if (stored.length == 0 || read_packed(rule, stored, arena, out))
        return true;
    *out = datum_text(stored);
    return rule->column != NULL && rule->rows == ROWS_ONE;
}

static bool recognise(const struct inquiry *inquiry) {
    const struct cache_rule cache = {0};
    return inquiry->bytes.length > 0 && inquiry_reads_as(inquiry, cache, FORMAT_MSGPACK);
}

const struct framework go_redis_cache_framework = {
    .add_prefix = add_prefix,
    .format = FORMAT_MSGPACK,
    .types = DRIVER_PGX,
    .write = write_entry,
    .read = read_entry,
    .recognise = recognise,
    .evidence = EVIDENCE_WEAK,
};
