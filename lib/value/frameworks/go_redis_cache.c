/* go-redis/cache stores nil, a string and a []byte bare. Anything else is MessagePack, with a last
 * byte that says how it is compressed. */
#include "value/formats/msgpack.h"
#include "value/recognition.h"
#include "value/s2.h"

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
