#include "infer/recognise.h"

#include "base/text.h"
#include "value/codec.h"
#include "value/compress.h"
#include "value/driver_choice.h"

#include <ctype.h>

/* One value, while the frameworks are asked in turn whether it is theirs. */
struct inquiry {
    struct slice key, bytes;
    struct slice plain; /* the bytes without their compression */
    struct arena *arena;
    struct recognition *out;
};

static const char *find(struct slice whole, struct slice part) {
    return whole.length > 0 ? memmem(whole.data, whole.length, part.data, part.length) : NULL;
}

/* The key up to `end`, as a setting. */
static const char *key_until(const struct inquiry *inquiry, const char *end) {
    return arena_copy(inquiry->arena, inquiry->key.data, (size_t)(end - inquiry->key.data));
}

bool cache_names_key(const struct cache_rule *cache, struct slice key, struct slice *own_key) {
    const struct framework *framework = frameworks[cache->framework];
    struct buffer prefix = {0};
    struct error err;
    const bool ok =
        (framework->add_prefix == NULL || framework->add_prefix(cache, &prefix, &err)) &&
        key.length > prefix.length && slice_starts(key, buffer_slice(&prefix));
    *own_key = ok ? slice_from(key, prefix.length) : key;
    buffer_free(&prefix);
    return ok;
}

bool cache_rule_equal(const struct cache_rule *a, const struct cache_rule *b) {
    return a->framework == b->framework && setting_equal(a->prefix, b->prefix) &&
           (a->framework == FRAMEWORK_RAILS || /* whose release shows in no key */
            setting_equal(a->version, b->version));
}

/* Whether the key has this cache's prefix, and the cache reads the value in this format. */
static bool reads_as(const struct inquiry *inquiry, struct cache_rule cache,
                     enum value_format format) {
    struct recognition *out = inquiry->out;
    out->rule.cache = cache;
    out->rule.format = format;
    return cache_names_key(&cache, inquiry->key, &out->own_key) &&
           value_read(&out->rule, inquiry->bytes, inquiry->arena, &out->datum);
}

static bool reads_bare(const struct inquiry *inquiry, enum value_format format) {
    return reads_as(inquiry, (struct cache_rule){0}, format);
}

/* Much plain text also reads as a pickle of protocol 0, so the opcode PROTO must come first. */
static bool is_pickle(struct slice bytes) {
    return slice_starts(bytes, LITERAL("\x80")) && bytes.length > 2;
}

/* Rails' namespace cannot be told from the start of a key, so it stays part of the key. */
static bool is_rails(const struct inquiry *inquiry) {
    if (!reads_as(inquiry, (struct cache_rule){.framework = FRAMEWORK_RAILS}, FORMAT_MARSHAL))
        return false;
    const struct slice bytes = inquiry->bytes;
    struct datum entry;
    bool is_compressed = bytes.data[0] == 1;
    if (slice_starts(bytes, LITERAL("\x00\x11")))
        is_compressed = (bytes.data[2] & 0x80) != 0;
    else if (codec_read(&inquiry->out->rule, bytes, inquiry->arena, &entry))
        is_compressed = datum_get(&entry, LITERAL("compressed")) != NULL;
    inquiry->out->rule.compress = is_compressed ? COMPRESS_ZLIB : COMPRESS_NONE;
    return true;
}

static bool is_flask(const struct inquiry *inquiry) {
    const bool is_marked =
        slice_starts(inquiry->bytes, LITERAL("!")) && is_pickle(slice_from(inquiry->bytes, 1));
    return reads_as(inquiry, (struct cache_rule){.framework = FRAMEWORK_FLASK}, FORMAT_PICKLE) ||
           (is_marked &&
            reads_as(inquiry, (struct cache_rule){FRAMEWORK_FLASK, .prefix = ""}, FORMAT_PICKLE));
}

/* Many keys have the form WORD:NUMBER:REST. So with a prefix the version must be one digit, and
 * the value must be Python's: a pickle, or JSON with a space after each colon. */
static bool is_django(const struct inquiry *inquiry) {
    struct slice rest = inquiry->key;
    const struct slice prefix = slice_split(&rest, ':'), version = slice_split(&rest, ':');
    const bool is_sure = prefix.length == 0;
    if (!datum_from_digits(version, &(struct datum){0}) || (!is_sure && version.length > 1))
        return false;
    const struct cache_rule cache = {
        FRAMEWORK_DJANGO, is_sure ? NULL : arena_slice(inquiry->arena, prefix).data,
        slice_equal(version, LITERAL("1")) ? NULL : arena_slice(inquiry->arena, version).data};
    if (is_pickle(inquiry->plain) ||
        (is_sure && datum_from_digits(inquiry->bytes, &(struct datum){0})))
        return reads_as(inquiry, cache, FORMAT_PICKLE);
    return ((is_sure || find(inquiry->plain, LITERAL("\": ")) != NULL) &&
            reads_as(inquiry, cache, FORMAT_JSON)) ||
           (is_sure && reads_as(inquiry, cache, FORMAT_MSGPACK));
}

/* Laravel makes its prefixes from the application's name, as in shop_database_shop_cache_. */
static bool is_laravel(const struct inquiry *inquiry) {
    static const struct {
        const char *after_name, *after_second_name, *version;
    } forms[] = {{"_database_", "_cache:", "8"},
                 {"_database_", "_cache_:", "10"},
                 {"_database_", "_cache_", NULL},
                 {"-database-", "-cache-", "13"},
                 {"_database_", NULL, "11"}};
    for (size_t i = 0; i < LENGTH(forms); i++) {
        const char *end = find(inquiry->key, slice_of(forms[i].after_name));
        if (end == NULL)
            continue;
        const char *name = key_until(inquiry, end), *last = forms[i].after_second_name;
        struct cache_rule cache = {.framework = FRAMEWORK_LARAVEL};
        if (strcmp(name, "laravel") == 0 && forms[i].version != NULL)
            cache.version = forms[i].version;
        else
            cache.prefix = arena_printf(inquiry->arena, "%s%s%s%s", name, forms[i].after_name,
                                        last != NULL ? name : "", last != NULL ? last : "");
        if (reads_as(inquiry, cache, FORMAT_PHP))
            return true;
    }
    return false;
}

/* A value that Symfony's get() did not compute is plain PHP. Then only the key tells, which is a
 * namespace, a colon, and words with dots or underscores between them. */
static bool is_symfony(const struct inquiry *inquiry) {
    struct recognition *out = inquiry->out;
    const char *colon = memrchr(inquiry->key.data, ':', inquiry->key.length);
    const struct cache_rule cache = {FRAMEWORK_SYMFONY,
                                     .prefix = colon != NULL ? key_until(inquiry, colon) : NULL};
    if (!reads_as(inquiry, cache, FORMAT_PHP))
        return false;
    struct datum bare;
    if (!codec_read(&out->rule, inquiry->bytes, inquiry->arena, &bare)) {
        out->rule.compress = COMPRESS_ZLIB;
        return true;
    }
    const char *own = arena_slice(inquiry->arena, out->own_key).data;
    const bool was_wrapped =
        bare.kind == DATUM_MAP && bare.count > 0 &&
        (!slice_equal(bare.text, out->datum.text) || !text_is_valid(bare.items[0].text));
    return out->rule.compress == COMPRESS_NONE &&
           (was_wrapped ||
            (colon != NULL && isalpha((unsigned char)own[0]) && strpbrk(own, "._") != NULL &&
             strpbrk(own, frameworks[FRAMEWORK_SYMFONY]->refused_in_keys) == NULL));
}

static bool is_spring(const struct inquiry *inquiry) {
    const char *end = find(inquiry->key, LITERAL("::"));
    if (end == NULL)
        return false;
    const struct cache_rule cache = {FRAMEWORK_SPRING, .prefix = key_until(inquiry, end)};
    const bool names_classes = find(inquiry->bytes, LITERAL("\"@class\"")) != NULL ||
                               slice_starts(inquiry->bytes, LITERAL("[\"java."));
    return reads_as(inquiry, cache, FORMAT_JAVA) ||
           (names_classes && reads_as(inquiry, cache, FORMAT_JSON));
}

static bool is_keyv(const struct inquiry *inquiry) {
    const char *end = find(inquiry->key, LITERAL("::"));
    const char *namespace = end != NULL ? key_until(inquiry, end) : NULL;
    const struct cache_rule forms[] = {{FRAMEWORK_KEYV, NULL, "5"},
                                       {FRAMEWORK_KEYV, namespace, "5"},
                                       {FRAMEWORK_KEYV, NULL, "4"},
                                       {FRAMEWORK_KEYV, namespace, NULL}};
    if (find(inquiry->bytes, LITERAL("\"value\":")) == NULL)
        return false;
    for (size_t i = 0; i < LENGTH(forms); i++)
        if (reads_as(inquiry, forms[i], FORMAT_JSON)) /* {"value": 7} alone may be anyone's row */
            return inquiry->out->own_key.length < inquiry->key.length ||
                   inquiry->out->datum.kind >= DATUM_LIST ||
                   find(inquiry->bytes, LITERAL("\"expires\":")) != NULL;
    return false;
}

static bool is_go_redis_cache(const struct inquiry *inquiry) {
    const struct cache_rule cache = {.framework = FRAMEWORK_GO_REDIS_CACHE};
    return inquiry->bytes.length > 0 && reads_as(inquiry, cache, FORMAT_MSGPACK);
}

/* A bare number or word is also JSON, and one letter is also MessagePack, but they count as text.
 */
static bool has_bare_format(const struct inquiry *inquiry) {
    const struct slice plain = inquiry->plain;
    const struct datum *datum = &inquiry->out->datum;
    return (is_pickle(plain) && reads_bare(inquiry, FORMAT_PICKLE)) ||
           reads_bare(inquiry, FORMAT_MARSHAL) || reads_bare(inquiry, FORMAT_JAVA) ||
           reads_bare(inquiry, FORMAT_PHP) ||
           (reads_bare(inquiry, FORMAT_JSON) && datum->kind != DATUM_INTEGER &&
            datum->kind != DATUM_FLOAT && datum->kind != DATUM_DECIMAL) ||
           (!text_is_valid(plain) && reads_bare(inquiry, FORMAT_MSGPACK));
}

static void take_as_text(const struct inquiry *inquiry) {
    struct recognition *out = inquiry->out;
    out->rule.cache = (struct cache_rule){0};
    out->rule.format = FORMAT_COLUMN;
    out->own_key = inquiry->key;
    out->datum = datum_text(inquiry->plain);
    out->is_opaque = !text_is_valid(inquiry->plain);
}

static void recognise_bytes(struct slice key, struct slice bytes, bool is_aspnet,
                            struct arena *arena, struct recognition *out) {
    static bool (*const tests[])(const struct inquiry *) = {
        is_rails,  is_flask, is_django,       is_laravel,       is_symfony,
        is_spring, is_keyv,  has_bare_format, is_go_redis_cache};
    struct inquiry inquiry = {key, bytes, bytes, arena, out};
    enum compression compress = compression_of(bytes);
    if (compress != COMPRESS_NONE && !decompress(compress, bytes, arena, &inquiry.plain)) {
        compress = COMPRESS_NONE;
        inquiry.plain = bytes;
    }
    out->rule.compress = compress;
    bool is_known = is_aspnet && has_bare_format(&inquiry) && out->rule.format == FORMAT_JSON;
    for (size_t i = 0; !is_aspnet && !is_known && i < LENGTH(tests); i++)
        is_known = tests[i](&inquiry);
    if (!is_known)
        take_as_text(&inquiry);
    if (is_aspnet)
        out->rule.cache.framework = FRAMEWORK_ASPNET;
    out->rule.type = is_aspnet ? STORED_DATA_FIELD : STORED_STRING;
}

static void recognise_collection(const struct stored_value *stored, struct arena *arena,
                                 struct recognition *out) {
    const bool has_pairs = stored->type == STORED_HASH || stored->type == STORED_ZSET;
    out->rule.type = stored->type;
    while (codecs[out->rule.format].type != stored->type)
        out->rule.format++;
    out->datum.kind = has_pairs ? DATUM_MAP : DATUM_LIST;
    for (size_t i = 0; i < stored->word_count - (has_pairs ? stored->word_count % 2 : 0); i++)
        datum_append(&out->datum, datum_text(stored->words[i]), arena);
}

struct slice stored_bytes(const struct stored_value *stored) {
    if (stored_is_bytes(stored->type))
        return stored->bytes.data != NULL ? stored->bytes : LITERAL("");
    struct slice data = {0};
    bool has_expiry = false;
    for (size_t i = 0; stored->type == STORED_HASH && i + 1 < stored->word_count; i += 2) {
        has_expiry |= slice_equal(stored->words[i], LITERAL("absexp"));
        if (slice_equal(stored->words[i], LITERAL("data")))
            data = stored->words[i + 1];
    }
    return has_expiry ? data : (struct slice){0};
}

void recognise(const struct stored_value *stored, struct arena *arena, struct recognition *out) {
    *out = (struct recognition){.own_key = stored->key};
    struct value_rule *rule = &out->rule;
    const struct slice bytes = stored_bytes(stored);
    if (bytes.data != NULL)
        recognise_bytes(stored->key.data != NULL ? stored->key : LITERAL(""), bytes,
                        stored->type != STORED_STRING, arena, out);
    else
        recognise_collection(stored, arena, out);
    const struct datum *row = &out->datum;
    if (bytes.data != NULL && row->kind == DATUM_LIST) {
        rule->rows = ROWS_MANY;
        row = row->count > 0 ? &row->items[0] : row;
    }
    const bool takes_class = codecs[rule->format].carries_class || rule->format == FORMAT_JSON;
    if (takes_class && row->kind == DATUM_MAP && row->text.length > 0)
        rule->class_name = arena_slice(arena, row->text).data;
    rule->types = value_default_types(rule);
    out->is_null_marker = datum_is_null_marker(&out->datum);
}

size_t flexible_value_key(struct slice key, struct buffer *out) {
    const char *mark = find(key, LITERAL(FLEXIBLE_CREATED));
    if (mark == NULL)
        return SIZE_MAX;
    const size_t prefix = (size_t)(mark - key.data);
    out->length = 0;
    buffer_add(out, (struct slice){key.data, prefix});
    buffer_add(out, slice_from(key, prefix + strlen(FLEXIBLE_CREATED)));
    return prefix;
}
