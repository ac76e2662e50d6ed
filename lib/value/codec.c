#include "value/codec.h"

#include "value/compress.h"
#include "value/driver.h"
#include "value/formats/java.h"
#include "value/formats/marshal.h"
#include "value/formats/php.h"
#include "value/formats/pickle.h"
#include "value/framework_rows.h"
#include "value/json.h"

unsigned value_formats_for(const struct value_rule *rule, enum driver_id types) {
    const struct framework *framework = frameworks[rule->cache.framework];
    const bool is_fitted = framework->fits_types && types == framework->types;
    return drivers[types]->formats | (is_fitted ? framework->other_formats : 0);
}

enum driver_id value_default_types(const struct value_rule *rule) {
    const enum driver_id usual = frameworks[rule->cache.framework]->types;
    const bool suits = rule->cache.framework != NO_FRAMEWORK &&
                       (value_formats_for(rule, usual) & ONE_OF(rule->format)) != 0;
    return suits ? usual : codecs[rule->format].types;
}

const char *const format_names[] = {"json",   "column",  "hash", "list",    "set",  "zset",
                                    "pickle", "marshal", "php",  "msgpack", "java", NULL};

const struct codec codecs[FORMAT_COUNT] = {
    [FORMAT_JSON] = {STORED_STRING, json_write, json_read, DRIVER_POSTGRES},
    [FORMAT_COLUMN] = {STORED_STRING},
    [FORMAT_HASH] = {STORED_HASH},
    [FORMAT_LIST] = {STORED_LIST},
    [FORMAT_SET] = {STORED_SET},
    [FORMAT_ZSET] = {STORED_ZSET},
    [FORMAT_MSGPACK] = {STORED_STRING, msgpack_write, msgpack_read, DRIVER_PGX},
    [FORMAT_MARSHAL] = {STORED_STRING, marshal_write, marshal_read, DRIVER_RUBY_PG, true},
    [FORMAT_PICKLE] = {STORED_STRING, pickle_write, pickle_read, DRIVER_PSYCOPG, true},
    [FORMAT_PHP] = {STORED_STRING, php_write, php_read, DRIVER_PDO, .carries_class = true},
    [FORMAT_JAVA] = {STORED_STRING, java_write, java_read, DRIVER_JDBC},
};

static const struct framework no_framework = {
    .likely_prefix = "", .other_formats = ~0U, .compressions = ~0U, .takes_logical_expiry = true};

#define DECLARATION(id, object, name) extern const struct framework object;
#define ADDRESS(id, object, name) &(object),
#define NAME(id, object, name) name,
FRAMEWORK_ROWS(DECLARATION)
const struct framework *const frameworks[] = {&no_framework, FRAMEWORK_ROWS(ADDRESS) NULL};
const char *const framework_names[] = {"none", FRAMEWORK_ROWS(NAME) NULL};

void codec_write(const struct value_rule *rule, const struct datum *datum, struct buffer *out,
                 struct error *why) {
    const size_t start = out->length;
    if (rule->format == FORMAT_COLUMN) /* a marker's text */
        buffer_add(out, datum->text);
    else
        codecs[rule->format].write(datum, out, why);
    compress_tail(rule->compress, out, start);
}

bool codec_read(const struct value_rule *rule, struct slice bytes, struct arena *arena,
                struct datum *out) {
    decompress(bytes, arena, &bytes);
    return decode_whole(codecs[rule->format].read, bytes, arena, out);
}

bool value_write(const struct value_rule *rule, const struct datum *datum, struct buffer *out,
                 struct error *why) {
    const struct framework *framework = frameworks[rule->cache.framework];
    why->kind = ERROR_NONE;
    (framework->write != NULL ? framework->write : codec_write)(rule, datum, out, why);
    return why->kind == ERROR_NONE;
}

bool value_read(const struct value_rule *rule, struct slice stored, struct arena *arena,
                struct datum *out) {
    const struct framework *framework = frameworks[rule->cache.framework];
    return (framework->read != NULL ? framework->read : codec_read)(rule, stored, arena, out);
}

const char *value_misreading(const struct value_rule *rule, struct slice stored,
                             struct slice planned, const char **hint, struct arena *arena) {
    const struct framework *framework = frameworks[rule->cache.framework];
    if (rule->format == FORMAT_PHP && !framework->reads_php_beside_igbinary &&
        slice_starts(stored, LITERAL("\0")) && !slice_starts(planned, LITERAL("\0"))) {
        *hint =
            "make the value with value.command, or turn the application's igbinary serializer off";
        return "its serializer is igbinary in Redis and PHP's own in the plan";
    }
    if (framework->has_version == NULL || !framework->has_version(stored, arena) ||
        framework->has_version(planned, arena))
        return NULL;
    *hint = "make the entry, with its version, in value.command";
    return "it has a version in Redis and none in the plan, so the application could not tell when "
           "it is out of date";
}
