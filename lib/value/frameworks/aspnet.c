/* ASP.NET's IDistributedCache keeps the application's bytes in the `data` field of a hash. The
 * store builds that hash, so the value here is the field alone. */
#include "value/codec.h"
#include "value/compress.h"

static bool add_prefix(const struct cache_rule *rule, struct buffer *out, struct error *err) {
    if (rule->prefix != NULL)
        buffer_add(out, slice_of(rule->prefix));
    return rule->version == NULL ||
           failure(err, ERROR_PLAN, "aspnet has no version; its InstanceName is cache.prefix");
}

/* With format column, the one datum that comes here is a marker's text. */
static bool write_data(const struct value_rule *rule, const struct datum *datum, struct buffer *out,
                       struct error *why) {
    if (rule->format != FORMAT_COLUMN)
        return codec_write(rule, datum, out, why);
    const size_t start = out->length;
    buffer_add(out, datum->text);
    compress_tail(rule->compress, out, start);
    return true;
}

static bool read_data(const struct value_rule *rule, struct slice stored, struct arena *arena,
                      struct datum *out) {
    if (rule->format != FORMAT_COLUMN)
        return codec_read(rule, stored, arena, out);
    *out = datum_text(stored);
    return rule->compress == COMPRESS_NONE || decompress(rule->compress, stored, arena, &out->text);
}

const struct framework aspnet_framework = {
    .add_prefix = add_prefix,
    .format = FORMAT_JSON,
    .types = DRIVER_NPGSQL,
    .other_formats = ONE_OF(FORMAT_COLUMN),
    .compressions = ONE_OF(COMPRESS_GZIP) | ONE_OF(COMPRESS_ZLIB),
    .in_data_field = true,
    .write = write_data,
    .read = read_data,
};
