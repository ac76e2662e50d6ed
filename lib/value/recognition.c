#include "value/recognition.h"

#include "value/compress.h"

#include <math.h>

bool cache_names_key(const struct cache_rule *cache, struct slice key, struct slice *own_key) {
    const struct framework *framework = frameworks[cache->framework];
    SCOPED(buffer) prefix = {0};
    struct error err;
    const bool ok =
        (framework->add_prefix == NULL || framework->add_prefix(cache, &prefix, &err)) &&
        key.length > prefix.length && slice_starts(key, buffer_slice(&prefix));
    *own_key = ok ? slice_from(key, prefix.length) : key;
    return ok;
}

bool cache_rule_equal(const struct cache_rule *a, const struct cache_rule *b) {
    return a->framework == b->framework && setting_equal(a->prefix, b->prefix) &&
           (frameworks[a->framework]->keys_hide_version || setting_equal(a->version, b->version));
}

const char *inquiry_key_until(const struct inquiry *inquiry, const char *end) {
    return arena_copy(inquiry->arena, inquiry->key.data, (size_t)(end - inquiry->key.data));
}

bool inquiry_reads_as(const struct inquiry *inquiry, struct cache_rule cache,
                      enum value_format format) {
    struct recognition *out = inquiry->out;
    cache.framework = inquiry->framework;
    out->rule.cache = cache;
    out->rule.format = format;
    return cache_names_key(&cache, inquiry->key, &out->own_key) &&
           value_read(&out->rule, inquiry->bytes, inquiry->arena, &out->datum);
}

static bool reads_bare(const struct inquiry *inquiry, enum value_format format) {
    return inquiry_reads_as(inquiry, (struct cache_rule){0}, format);
}

/* A bare number or word is also JSON, and one letter is also MessagePack, but they count as text.
 */
static bool has_bare_format(struct inquiry *inquiry) {
    inquiry->framework = NO_FRAMEWORK;

    const struct datum *datum = &inquiry->out->datum;
    return reads_bare(inquiry, FORMAT_PICKLE) || reads_bare(inquiry, FORMAT_MARSHAL) ||
           reads_bare(inquiry, FORMAT_JAVA) || reads_bare(inquiry, FORMAT_PHP) ||
           (reads_bare(inquiry, FORMAT_JSON) && datum->kind != DATUM_INTEGER &&
            datum->kind != DATUM_FLOAT) ||
           (!text_is_valid(inquiry->plain) && reads_bare(inquiry, FORMAT_MSGPACK));
}

static bool ask_frameworks(struct inquiry *inquiry, enum evidence_strength evidence) {
    for (enum framework_id id = NO_FRAMEWORK; frameworks[id] != NULL; id++) {
        const struct framework *framework = frameworks[id];
        inquiry->framework = id;
        if (framework->recognise != NULL && framework->evidence == evidence &&
            framework->recognise(inquiry))
            return true;
    }
    return false;
}

struct recognition recognise_bytes(struct slice key, struct slice bytes, bool in_data_field,
                                   struct arena *arena) {
    struct recognition found = {0};
    struct inquiry inquiry = {NO_FRAMEWORK, key, bytes, bytes, arena, &found};
    found.rule.compress = decompress(bytes, arena, &inquiry.plain);
    const bool is_known =
        in_data_field ? has_bare_format(&inquiry) && found.rule.format == FORMAT_JSON
                      : ask_frameworks(&inquiry, EVIDENCE_STRONG) ||
                            ask_frameworks(&inquiry, EVIDENCE_USUAL) || has_bare_format(&inquiry) ||
                            ask_frameworks(&inquiry, EVIDENCE_WEAK);
    if (!is_known)
        found = (struct recognition){{FORMAT_COLUMN, .compress = found.rule.compress},
                                     key,
                                     datum_text(inquiry.plain),
                                     .is_opaque = !text_is_valid(inquiry.plain)};
    while (in_data_field && !frameworks[found.rule.cache.framework]->in_data_field)
        found.rule.cache.framework++;
    found.rule.type = in_data_field ? STORED_DATA_FIELD : STORED_STRING;
    return found;
}

double value_stamp(struct slice bytes, double now, double end, struct arena *arena) {
    struct datum map;
    if (!codec_read(&(struct value_rule){.format = FORMAT_JSON}, bytes, arena, &map) ||
        map.kind != DATUM_MAP || map.count != 4)
        return NAN;
    for (size_t i = 0; i < map.count; i += 2) {
        const struct slice name = map.items[i].text;
        int64_t number;
        if (!datum_is_within(&map.items[i + 1], INT64_MAX, &number) ||
            !(map.items[3 - i].kind >= DATUM_LIST || slice_equal(name, LITERAL("expires")) ||
              slice_equal(name, LITERAL("expireAt"))))
            continue;
        const double stamp = (double)number / ((double)number > 100 * now ? 1000 : 1);
        if (stamp > now && stamp <= end)
            return stamp;
    }
    return NAN;
}

bool value_has_own_expiry(struct slice bytes, double now, double end) {
    static const double CLOCKS_DIFFER = 5;
    SCOPED(arena) scratch = {0};
    for (size_t i = 0; bytes.length > 0 && framework_names[i] != NULL; i++)
        if (frameworks[i]->has_expiry != NULL && frameworks[i]->has_expiry(bytes, &scratch))
            return true;
    return !isnan(value_stamp(bytes, now, end + CLOCKS_DIFFER, &scratch));
}

bool datum_is_model(const struct datum *datum) {
    if (datum->kind == DATUM_LIST && datum->count > 0)
        datum = &datum->items[0];
    const bool is_object = datum->kind == DATUM_MAP && datum->text.length > 0;
    for (size_t i = 0; is_object && frameworks[i] != NULL; i++)
        if (frameworks[i]->model_fields != NULL)
            FOR_EACH_PART (field, slice_of(frameworks[i]->model_fields), ' ')
                if (datum_get(datum, field) != NULL)
                    return true;
    return false;
}

const struct time_keys *time_keys_of(struct slice key, struct buffer *value_key) {
    for (size_t i = 0; frameworks[i] != NULL; i++) {
        const struct time_keys *rule = frameworks[i]->time_keys;
        const char *mark = rule != NULL ? slice_find(key, slice_of(rule->mark)) : NULL;
        if (mark == NULL)
            continue;
        buffer_set(value_key, (struct slice){key.data, (size_t)(mark - key.data)});
        buffer_add(value_key, slice_from(key, value_key->length + strlen(rule->mark)));
        return rule;
    }
    return NULL;
}
