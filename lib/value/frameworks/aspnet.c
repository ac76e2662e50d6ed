/* ASP.NET's IDistributedCache keeps the application's bytes in the `data` field of a hash. The
 * store builds that hash, so the value here is the field alone. */
#include "value/codec.h"

static bool add_prefix(const struct cache_rule *rule, struct buffer *out, struct error *err) {
    if (rule->prefix != NULL)
        buffer_add(out, slice_of(rule->prefix));
    return rule->version == NULL ||
           failure(err, ERROR_PLAN, "aspnet has no version; its InstanceName is cache.prefix");
}

const struct framework aspnet_framework = {
    .add_prefix = add_prefix,
    .format = FORMAT_JSON,
    .types = DRIVER_NPGSQL,
    .other_formats = ONE_OF(FORMAT_COLUMN),
    .compressions = ONE_OF(COMPRESS_GZIP) | ONE_OF(COMPRESS_ZLIB),
    .in_data_field = true,

};
