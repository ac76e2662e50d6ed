#include "source/request.h"

#include "http/site.h"
#include "key/patterns.h"
#include "key/purpose.h"

/* A file's last line break often comes along with a token. */
static bool add_headers(struct source *source, size_t variant, const struct params *headers,
                        struct error *err) {
    FOR_EACH (header, headers->at, headers->count) {
        const char *text;
        if (!setting_get(&header->value, &text, err))
            return false;
        struct slice value = slice_of(text);
        while (value.length > 0 && strchr("\r\n", value.data[value.length - 1]) != NULL)
            value.length--;
        text = arena_slice(&source->arena, value).data;
        if (strpbrk(text, "\r\n") != NULL) {
            error_set(err, ERROR_PLAN, "the value of the header %s has a line break", header->name);
            return failure_at(err, header->value.place);
        }
        if (!site_has_header(source->own, variant, slice_of(header->name)))
            site_add_header(source->own, variant, header->name, text);
    }
    return true;
}

bool request_site_open(struct source *source, struct error *err) {
    const struct request_rule *rule = &source->tier->request;
    struct site_settings settings = {rule->origin, rule->secret_query, .timeout = rule->timeout,
                                     .variants = rule->variant_count};
    if (source->own != NULL)
        return true;
    if (!setting_get(&rule->url, &(const char *){NULL}, err) ||
        !setting_get(&rule->tls.ca_file, &settings.ca_file, err) ||
        !setting_get(&rule->tls.cert_file, &settings.cert_file, err) ||
        !setting_get(&rule->tls.key_file, &settings.key_file, err) ||
        !setting_get(&rule->tls.server_name, &settings.server_name, err))
        return false;
    source->own = site_open(&settings, &source->session->loop);
    for (size_t i = 0; i < rule->variant_count; i++)
        if ((i < rule->variants.count && !add_headers(source, i, &rule->variants.at[i], err)) ||
            !add_headers(source, i, &rule->headers, err))
            return false;
    return true;
}

/* A GET can empty a cart or log out, so only a pattern may pick URLs from a log. */
bool request_target(const struct tier *tier, const struct slice *values, struct buffer *out,
                    struct error *err) {
    for (size_t i = 0; i < tier->key.name_count; i++) {
        if (slice_find(values[i], LITERAL(" HTTP/")) != NULL) {
            error_set(err, ERROR_PLAN,
                      "this is a line of a log, and a log is not replayed as it is");
            return failure_hint(
                err, "choose the safe URLs with a pattern, such as '\"GET /products/{id}'");
        }
    }
    SCOPED(buffer) raw = {0}, host = {0}, path = {0};
    struct slice alone;
    /* Of a whole URL only the path counts, as in a sitemap. */
    if (tier->key.name_count == 1 && !tier->key.has_filters &&
        memchr(values->data, ':', values->length) != NULL && address_split(*values, &host, &path)) {
        alone = buffer_slice(&path);
        values = &alone;
    }
    key_name(&tier->key, values, &raw);
    out->length = 0;
    /* The entry may have a first slash of its own. */
    address_escape(slice_from(buffer_slice(&raw), slice_starts(buffer_slice(&raw), LITERAL("//"))),
                   out);
    return target_check(buffer_slice(out), err);
}

bool request_entry_add(struct source *source, const struct slice *values, struct error *err) {
    return request_target(source->tier, values, &source->scratch, err) &&
           source_keep(source, &(struct item){ITEM_ENTRY, .key = buffer_slice(&source->scratch)},
                       err);
}

bool request_fills(const struct tier *tier, struct slice key) {
    const char *match = tier->request.match;
    if (match == NULL || !glob_matches(match, key))
        return false;
    /* A path is no sign of a purpose: page:/shop/bike-lock is no lock. */
    const char *path = slice_find(key, LITERAL(":/"));
    const enum key_purpose purpose =
        key_purpose(path != NULL ? (struct slice){key.data, (size_t)(path - key.data)} : key);
    return purpose == PURPOSE_CACHE || purpose == key_purpose(slice_of(match));
}

static bool load(struct source *source, struct error *err) {
    const struct tier *tier = source->tier;
    source->form->may_clash = false;
    if (tier->request.sitemap != NULL)
        source->is_counted = sitemaps_load(source, err);
    else if (tier->key.name_count == 0)
        source->is_counted = request_entry_add(source, NULL, err);
    else if (!list_entries_load(source, err))
        return false;
    return source->is_counted && spool_park(&source->items, err) && request_site_open(source, err);
}

static struct lookup *open_lookup(struct lookup common) {
    return memcpy(allocate(1, sizeof common), &common, sizeof common);
}

static bool add_entry(struct lookup *lookup, const struct item *entry, struct error *err) {
    struct item url = *entry;
    url.kind = entry->kind == ITEM_BAD ? ITEM_BAD : ITEM_VALUE;
    return lookup->handler(lookup->context, &url, err);
}

static bool flush(struct lookup *lookup, struct error *err) {
    return loop_wait(&lookup->source->session->loop, 0, err);
}

static void close_source(struct source *source) {
    site_close(source->own);
}

static bool serves(const struct tier *tier) {
    return tier->request.enabled;
}

const struct source_kind request_source = {.serves = serves,
                                           .load = load,
                                           .lookup_open = open_lookup,
                                           .lookup_add = add_entry,
                                           .lookup_flush = flush,

                                           .close = close_source};
