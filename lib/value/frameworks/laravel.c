/* Laravel's Redis store. */
#include "value/formats/php.h"
#include "value/recognition.h"

/* A fresh application makes the connection's prefix and the cache's from its name, as in
 * shop_database_shop_cache_. A form with no versions is never a default. */
static const struct form {
    const char *after_name, *after_second_name;
    const char *versions, *newest;
} forms[] = {{"_database_", "_cache:", "6 7 8", "8"},
             {"_database_", "_cache_:", "9 10", "10"},
             {"_database_", "_cache_", "", NULL},
             {"-database-", "-cache-", "12 13", "13"},
             {"_database_", NULL, "11", "11"}};
#define DEFAULT_NAME "laravel"
#define NEWEST_VERSION "13"

static void add_form(struct buffer *out, const struct form *form, const char *name) {
    buffer_printf(out, "%s%s", name, form->after_name);
    if (form->after_second_name != NULL)
        buffer_printf(out, "%s%s", name, form->after_second_name);
}

static bool add_prefix(const struct cache_rule *rule, struct buffer *out, struct error *err) {
    if (rule->prefix != NULL && rule->version != NULL)
        return failure(err, ERROR_PLAN,
                       "laravel takes cache.prefix or cache.version, not both: the prefix is all "
                       "that stands before the key, and the version only chooses a default one");
    const char *version = rule->version != NULL ? rule->version : NEWEST_VERSION;
    const size_t start = out->length;
    buffer_add(out, slice_of(rule->prefix != NULL ? rule->prefix : ""));
    FOR_EACH (form, forms, LENGTH(forms))
        if (rule->prefix == NULL && slice_is_among(slice_of(version), form->versions))
            add_form(out, form, DEFAULT_NAME);
    if (rule->prefix != NULL || out->length > start)
        return true;
    error_set(err, ERROR_PLAN,
              "cache.version is %s, but laravel takes a major version from 6 to " NEWEST_VERSION,
              in_quotes(version).text);
    return failure_hint(err,
                        "for another version, set cache.prefix to all that stands before the key");
}

static void add_warnings(const struct cache_rule *rule, const char *key, struct slice marker,
                         struct buffer *lines) {
    if (rule->prefix == NULL && rule->version == NULL)
        buffer_printf(lines,
                      "Laravel's prefix depends on its version and APP_NAME, so the key %s is a "
                      "guess; set cache.prefix or cache.version\n",
                      in_quotes(key).text);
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

static bool recognise(const struct inquiry *inquiry) {
    FOR_EACH (form, forms, LENGTH(forms)) {
        const char *end = slice_find(inquiry->key, slice_of(form->after_name));
        if (end == NULL)
            continue;
        const char *name = inquiry_key_until(inquiry, end);
        struct buffer prefix = {0};
        add_form(&prefix, form, name);
        struct cache_rule cache = {.prefix = buffer_move(&prefix, inquiry->arena).data};
        if (strcmp(name, DEFAULT_NAME) == 0 && form->newest != NULL)
            cache = (struct cache_rule){.version = form->newest};
        if (inquiry_reads_as(inquiry, cache, FORMAT_PHP))
            return true;
    }
    return false;
}

static const struct time_keys flexible = {"Cache::flexible",
                                          "illuminate:cache:flexible:created:", "flexible_created"};

const struct framework laravel_framework = {
    .add_prefix = add_prefix,
    .format = FORMAT_PHP,
    .types = DRIVER_PDO,
    .database = 1,
    .time_keys = &flexible,
    .write = write_value,
    .read = read_value,
    .add_warnings = add_warnings,
    .recognise = recognise,
};
