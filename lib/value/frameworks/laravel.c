/* Laravel's Redis store. */
#include "value/formats/php.h"
#include "value/recognition.h"

/* The connection's prefix and the cache's, as a fresh application of each version has them. */
static const struct {
    const char *version, *prefix;
} forms[] = {
    {"6", "laravel_database_laravel_cache:"},   {"7", "laravel_database_laravel_cache:"},
    {"8", "laravel_database_laravel_cache:"},   {"9", "laravel_database_laravel_cache_:"},
    {"10", "laravel_database_laravel_cache_:"}, {"11", "laravel_database_"},
    {"12", "laravel-database-laravel-cache-"},  {"13", "laravel-database-laravel-cache-"},
};

static bool add_prefix(const struct cache_rule *rule, struct buffer *out, struct error *err) {
    if (rule->prefix != NULL && rule->version != NULL)
        return failure(err, ERROR_PLAN,
                       "laravel takes cache.prefix or cache.version, not both: the prefix is all "
                       "that stands before the key, and the version only chooses a default one");
    if (rule->prefix != NULL) {
        buffer_add(out, slice_of(rule->prefix));
        return true;
    }
    const char *newest = forms[LENGTH(forms) - 1].version;
    const char *version = rule->version != NULL ? rule->version : newest;
    FOR_EACH (form, forms, LENGTH(forms))
        if (strcmp(form->version, version) == 0) {
            buffer_add(out, slice_of(form->prefix));
            return true;
        }
    error_set(err, ERROR_PLAN,
              "cache.version is %s, but laravel takes a major version from %s to %s",
              show_quoted(slice_of(version)).text, forms[0].version, newest);
    return failure_hint(err,
                        "for another version, set cache.prefix to all that stands before the key");
}

static void add_warnings(const struct cache_rule *rule, const char *key, struct slice marker,
                         struct buffer *lines) {
    if (rule->prefix == NULL && rule->version == NULL)
        buffer_printf(lines,
                      "Laravel's prefix depends on its version and APP_NAME, so the key %s is a "
                      "guess; set cache.prefix or cache.version\n",
                      show_quoted(slice_of(key)).text);
    if (slice_equal(marker, LITERAL("N;")))
        buffer_printf(lines, "Laravel takes a cached null for a miss, so a null marker does not "
                             "spare the database; give missing.value a text\n");
}

/* A number, or a string that spells one, is stored bare so that INCRBY works on it. */
static void write_value(const struct value_rule *rule, const struct datum *datum,
                        struct buffer *out, struct error *why) {
    const bool may_be_bare =
        datum->kind == DATUM_INTEGER || datum->kind == DATUM_FLOAT || datum->kind == DATUM_TEXT;
    if (may_be_bare && php_is_number(datum->text))
        buffer_add(out, datum->text);
    else
        codec_write(rule, datum, out, why);
}

/* Laravel gives a bare number to the application as a string. */
static bool read_value(const struct value_rule *rule, struct slice stored, struct arena *arena,
                       struct datum *out) {
    *out = datum_text(stored);
    return php_is_number(slice_trim(stored)) || codec_read(rule, stored, arena, out);
}

/* Laravel makes its prefixes from the application's name, as in shop_database_shop_cache_. */
static bool recognise(const struct inquiry *inquiry) {
    static const struct {
        const char *after_name, *after_second_name, *version;
    } shapes[] = {{"_database_", "_cache:", "8"},
                  {"_database_", "_cache_:", "10"},
                  {"_database_", "_cache_", NULL},
                  {"-database-", "-cache-", "13"},
                  {"_database_", NULL, "11"}};
    FOR_EACH (shape, shapes, LENGTH(shapes)) {
        const char *end = slice_find(inquiry->key, slice_of(shape->after_name));
        if (end == NULL)
            continue;
        const char *name = inquiry_key_until(inquiry, end), *last = shape->after_second_name;
        struct cache_rule cache = {0};
        if (strcmp(name, "laravel") == 0 && shape->version != NULL)
            cache.version = shape->version;
        else
            cache.prefix = arena_printf(inquiry->arena, "%s%s%s%s", name, shape->after_name,
                                        last != NULL ? name : "", last != NULL ? last : "");
        if (inquiry_reads_as(inquiry, cache, FORMAT_PHP))
            return true;
    }
    return false;
}

const struct framework laravel_framework = {
    .add_prefix = add_prefix,
    .format = FORMAT_PHP,
    .types = DRIVER_PDO,
    .database = 1,
    .write = write_value,
    .read = read_value,
    .add_warnings = add_warnings,
    .recognise = recognise,
    .evidence = EVIDENCE_USUAL,
};
