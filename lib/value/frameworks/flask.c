/* Flask-Caching, through cachelib: an integer is its digits, and all else is "!" and a pickle. */
#include "value/formats/pickle.h"
#include "value/recognition.h"

static bool add_prefix(const struct cache_rule *rule, struct buffer *out, struct error *err) {
    buffer_add(out, slice_of(rule->prefix != NULL ? rule->prefix : "flask_cache_"));
    return rule->version == NULL ||
           failure(err, ERROR_PLAN, "flask has no version; make it part of cache.prefix");
}

static void write_value(const struct value_rule *rule, const struct datum *datum,
                        struct buffer *out, struct error *why) {
    buffer_add(out, datum->kind == DATUM_INTEGER ? datum->text : LITERAL("!"));
    if (datum->kind == DATUM_INTEGER)
        pickle_check_digits(datum->text, why);
    else
        codec_write(rule, datum, out, why);
}

static bool read_value(const struct value_rule *rule, struct slice stored, struct arena *arena,
                       struct datum *out) {
    return slice_starts(stored, LITERAL("!")) ? codec_read(rule, slice_from(stored, 1), arena, out)
                                              : datum_from_digits(stored, out);
}

static bool recognise(const struct inquiry *inquiry) {
    const bool is_marked = slice_starts(inquiry->bytes, LITERAL("!")) &&
                           pickle_has_mark(slice_from(inquiry->bytes, 1));
    return inquiry_reads_as(inquiry, (struct cache_rule){0}, FORMAT_PICKLE) ||
           (is_marked &&
            inquiry_reads_as(inquiry, (struct cache_rule){.prefix = ""}, FORMAT_PICKLE));
}

const struct framework flask_framework = {
    .add_prefix = add_prefix,
    .format = FORMAT_PICKLE,
    .types = DRIVER_PSYCOPG,
    .write = write_value,
    .read = read_value,
    .recognise = recognise,
    .evidence = EVIDENCE_STRONG,
};
