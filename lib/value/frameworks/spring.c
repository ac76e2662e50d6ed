/* Spring Data Redis's RedisCache, with the JDK's serializer or the generic Jackson one. */
#include "value/formats/jackson.h"
#include "value/recognition.h"

/* RedisCache knows a cached null by these very bytes, whichever serializer it has. */
#define NULL_VALUE                                                                                 \
    LITERAL("\xac\xed\0\5sr\0\53org.springframework.cache.support.NullValue"                       \
            "\0\0\0\0\0\0\0\1\2\0\0xp")

static bool add_prefix(const struct cache_rule *rule, struct buffer *out, struct error *err) {
    if (rule->version != NULL)
        return failure(err, ERROR_PLAN, "spring takes no cache.version");
    if (rule->prefix == NULL || rule->prefix[0] == '\0') {
        error_set(err, ERROR_PLAN, "spring needs the cache's name in cache.prefix");
        return failure_hint(err, "for @Cacheable(\"products\"), write "
                                 "cache: {framework: spring, prefix: products}");
    }
    buffer_printf(out, "%s::", rule->prefix);
    return true;
}

static bool check(const struct value_rule *rule, struct error *err) {
    if (rule->class_name == NULL || rule->format == FORMAT_JSON)
        return true;
    error_set(err, ERROR_PLAN,
              "value: format java takes no class, as only the compiled class knows its serial "
              "version and the types of its fields");
    return failure_hint(err, "use value.command, or format: json if the cache uses Jackson");
}

static bool write_value(const struct value_rule *rule, const struct datum *datum,
                        struct buffer *out, struct error *why) {
    if (datum->kind == DATUM_NULL) {
        buffer_add(out, NULL_VALUE);
        return true;
    }
    return rule->format == FORMAT_JSON ? jackson_write(datum, out, why)
                                       : codec_write(rule, datum, out, why);
}

static bool read_value(const struct value_rule *rule, struct slice stored, struct arena *arena,
                       struct datum *out) {
    *out = (struct datum){0};
    return slice_equal(stored, NULL_VALUE) ||
           (rule->format == FORMAT_JSON ? codec_read_whole(jackson_read, stored, arena, out)
                                        : codec_read(rule, stored, arena, out));
}

static bool recognise(const struct inquiry *inquiry) {
    const char *end = slice_find(inquiry->key, LITERAL("::"));
    if (end == NULL)
        return false;
    const struct cache_rule cache = {.prefix = inquiry_key_until(inquiry, end)};
    const bool names_classes = slice_find(inquiry->bytes, LITERAL("\"@class\"")) != NULL ||
                               slice_starts(inquiry->bytes, LITERAL("[\"java."));
    return inquiry_reads_as(inquiry, cache, FORMAT_JAVA) ||
           (names_classes && inquiry_reads_as(inquiry, cache, FORMAT_JSON));
}

const struct framework spring_framework = {
    .add_prefix = add_prefix,
    .format = FORMAT_JAVA,
    .types = DRIVER_JDBC,
    .other_formats = ONE_OF(FORMAT_JSON),
    .fits_types = true,
    .carries_class = true,
    .check = check,
    .write = write_value,
    .read = read_value,
    .recognise = recognise,
    .evidence = EVIDENCE_USUAL,
};
