/* go-redis/cache stores nil, a string and a []byte bare. Anything else is MessagePack, with a last
 * byte that says how it is compressed. */
#include "value/recognition.h"

/* Unpacks a block of S2, the extension of Snappy that Go programs use. No C library reads it. */

/* The low two bits of each element's first byte. */
enum element { ELEMENT_LITERAL, ELEMENT_COPY_1, ELEMENT_COPY_2, ELEMENT_COPY_4 };

static uint64_t take_size(struct decoder *in) {
    uint64_t size = 0, byte = 0x80;
    for (unsigned shift = 0; shift < 32 && byte >= 0x80; shift += 7) {
        byte = decoder_big_endian(in, 1);
        size |= (byte & 0x7f) << shift;
    }
    decoder_require(in, byte < 0x80 && size <= DECODE_MAX_BYTES);
    return size;
}

/* Returns the copy's length, and sets its offset. In the shortest form an offset of zero repeats
 * the last one, and then a length from 5 on has more bytes. */
static uint64_t take_copy(struct decoder *in, enum element element, uint64_t code,
                          uint64_t *offset) {
    static const uint64_t least_lengths[] = {4, 1 << 8, 1 << 16};
    if (element != ELEMENT_COPY_1) {
        *offset = decoder_little_endian(in, element == ELEMENT_COPY_2 ? 2 : 4);
        return code + 1;
    }
    const uint64_t given = decoder_little_endian(in, 1) | code >> 3 << 8, length = code & 7;
    *offset = given != 0 ? given : *offset;
    if (given == 0 && length >= 5)
        return least_lengths[length - 5] + decoder_little_endian(in, length - 4) + 4;
    return length + 4;
}

/* False if the block is damaged, or would grow past DECODE_MAX_BYTES. */
static bool s2_decompress(struct slice block, struct arena *arena, struct slice *out) {
    struct decoder in = {.rest = block};
    struct buffer plain = {0}; /* grows with what is read, and not by what the header claims */
    const uint64_t size = take_size(&in);
    for (uint64_t offset = 0; in.rest.length > 0;) {
        const uint64_t tag = decoder_big_endian(&in, 1), code = tag >> 2;
        if ((tag & 3) ==
            ELEMENT_LITERAL) { /* a code from 60 on says how many bytes hold the length */
            const uint64_t last = code >= 60 ? decoder_little_endian(&in, code - 59) : code;
            buffer_add(&plain, decoder_take(&in, last + 1));
            continue;
        }
        uint64_t length = take_copy(&in, tag & 3, code, &offset);
        decoder_require(&in, offset > 0 && offset <= plain.length && plain.length + length <= size);
        for (; length > 0 && !in.has_failed; length--) /* a copy may overlap its own output */
            buffer_add_char(&plain, buffer_slice(&plain).data[plain.length - offset]);
    }
    *out = buffer_move(&plain, arena);
    return !in.has_failed && out->length == size;
}

enum { NOT_COMPRESSED, S2_COMPRESSED };

static bool add_prefix(const struct cache_rule *rule, struct buffer *out, struct error *err) {
    (void)out;
    return (rule->prefix == NULL && rule->version == NULL) ||
           failure(err, ERROR_PLAN,
                   "go-redis-cache has no prefix or version; write the whole key in the tier");
}

static void write_entry(const struct value_rule *rule, const struct datum *datum,
                        struct buffer *out, struct error *why) {
    (void)rule;
    if (datum->kind == DATUM_NULL || datum->kind == DATUM_TEXT || datum->kind == DATUM_BYTES) {
        buffer_add(out, datum->text);
    } else {
        msgpack_write_with_widths(datum, out, why);
        buffer_add_char(out, NOT_COMPRESSED);
    }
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
    return inquiry->bytes.length > 0 &&
           inquiry_reads_as(inquiry, (struct cache_rule){0}, FORMAT_MSGPACK);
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
