/* Checks a tier that has `request`, and takes its URL apart. The path and query become the tier's
 * key, so that lists, shards and reports treat a URL as they do a key. */
#include "plan/validate.h"
#include "protocol/url.h"

#include <unistd.h>

/* The URL with its variables, or with a stand-in for each if one is not set. A URL mostly begins
 * with one, which then stands for the origin. */
static const char *url_text(const struct setting *url, const char *raw, struct arena *arena) {
    if (url->text != NULL)
        return url->text;
    const char *text = "";
    for (const char *start; (start = strstr(raw, "${")) != NULL && strchr(start, '}') != NULL;
         raw = strchr(start, '}') + 1)
        text = arena_printf(arena, "%s%.*s%s", text, (int)(start - raw), raw,
                            text[0] == '\0' && start == raw ? "http://unset" : "0");
    return arena_printf(arena, "%s%s", text, raw);
}

/* A variable in the query is likely a token, so the query is cut before the parameter that has it,
 * and the rest is kept apart. `target` has the variables' values, which may hold anything. */
static bool cut_secret_query(struct request_rule *rule, const char *raw, char *target,
                             struct error *err) {
    const char *query = strchr(raw, '?'), *secret = query != NULL ? strstr(query, "${") : NULL;
    char *cut = strchr(target, '?');
    if (secret == NULL || cut == NULL)
        return true;
    const char *parameter = query;
    for (const char *next; (next = strchr(parameter + 1, '&')) != NULL && next < secret;) {
        parameter = next;
        cut = strchrnul(cut + (*cut != '\0'), '&');
    }
    for (const char *at = parameter; (at = strchr(at + 1, '{')) != NULL;)
        if (at[-1] != '$')
            return failure(err, ERROR_PLAN,
                           "a variable in the query is kept secret, so its parameter must come "
                           "after every placeholder");
    rule->secret_query = *cut != '\0' ? cut + 1 : NULL;
    *cut = '\0';
    return true;
}

/* A variable in the path may be a token too, unless it is as short as "en" or "v2". The path is the
 * tier's key, so it is hidden only where it is printed. What goes before it in its segment is
 * hidden with it, so that the same word stays readable in a name. */
static void keep_variables_secret(const char *raw, const char *target) {
    enum { SHORTEST_SECRET = 8 };
    for (const char *at = raw; (at = strstr(at, "${")) != NULL; at++) {
        const char *value = getenv(show("%.*s", (int)strcspn(at + 2, ":}"), at + 2).text);
        if (value != NULL && strstr(value, "://") != NULL)
            value = strchrnul(strstr(value, "://") + 3, '/');
        if (value == NULL || strlen(value) < SHORTEST_SECRET)
            continue;
        for (const char *found = target; (found = strstr(found, value)) != NULL; found++) {
            const char *start = found;
            while (start > target && *start != '/' && start[-1] != '}')
                start--;
            text_keep_secret((struct slice){start, (size_t)(found - start) + strlen(value)});
        }
    }
}

/* Spells the path and query as a key, without the kinds in {name:kind}. */
static void spell_target(const char *target, struct buffer *out) {
    buffer_add_char(out, '/');
    for (target += strspn(target, "/"); *target != '\0'; target++) {
        if (strncmp(target, ":rest}", 6) == 0 || strncmp(target, ":digits}", 8) == 0)
            target = strchr(target, '}');
        buffer_add_char(out, *target);
    }
}

/* Each placeholder is percent-encoded, unless the URL or the pattern calls it {name:rest}. */
static void escape_placeholders(struct template *key, const char *target, const char *pattern) {
    FOR_EACH (at, key->placeholders, key->placeholder_count) {
        const struct shown rest = show("{%s:rest}", key->names[at->name]);
        if (strstr(target, rest.text) != NULL ||
            (pattern != NULL && strstr(pattern, rest.text) != NULL) || at->filters.escapes ||
            at->filters.count == KEY_FILTERS_MAX)
            continue;
        at->filters.at[at->filters.count++] = FILTER_URLENCODE;
        at->filters.escapes = key->has_filters = true;
    }
}

/* No message quotes the URL, as it may hold a password. */
static bool split_url(struct tier *tier, const char *raw, struct arena *arena, struct error *err) {
    struct request_rule *rule = &tier->request;
    char *text = arena_printf(arena, "%s", url_text(&rule->url, raw, arena));
    const char *start = strstr(text, "://");
    const size_t length =
        start != NULL ? (size_t)(start - text) + 3 + strcspn(start + 3, "/?#{") : 0;
    rule->origin = arena_copy(arena, text, length);
    if (!url_is_http(rule->origin) ||
        memchr(text + length, '@', strcspn(text + length, "/?{")) != NULL)
        return failure(
            err, ERROR_PLAN,
            "it must begin with http:// or https:// and a host, with any password percent-encoded");
    text[strcspn(text, "#")] = '\0';
    keep_variables_secret(raw, text + length);
    if (!cut_secret_query(rule, raw, text + length, err))
        return false;
    SCOPED(buffer) key = {0};
    spell_target(text + length, &key);
    if (!template_parse(&tier->key, arena_slice(arena, buffer_slice(&key)).data, arena, err))
        return false;
    escape_placeholders(&tier->key, text + length, tier->hot_keys.pattern);
    return text[length] != '{' || !tier->key.placeholders[0].filters.escapes ||
           failure(err, ERROR_PLAN,
                   "every request goes to one host, so a placeholder belongs after its slash");
}

static void check_sitemap(const struct reader *reader, struct tier *tier) {
    struct request_rule *rule = &tier->request;
    const struct plan_node *hot_keys = field_of(tier, "hot_keys");
    if (tier->key.name_count > 0 ||
        (hot_keys != NULL && (hot_keys->count != 2 || node_get(hot_keys, "top") == NULL)))
        complain(reader, field_or_tier(tier, "hot_keys"),
                 "a sitemap gives whole URLs, so request.url takes no placeholder, and hot_keys "
                 "only top");
    const bool is_absolute = rule->sitemap[0] == '/';
    rule->sitemap_is_file =
        is_absolute ? access(rule->sitemap, F_OK) == 0 : strstr(rule->sitemap, "://") == NULL;
    if (rule->sitemap_is_file && !is_absolute)
        rule->sitemap =
            arena_printf(&reader->plan->arena, "%s/%s", reader->plan->directory, rule->sitemap);
}

void check_request(const struct reader *reader, struct tier *tier) {
    struct request_rule *rule = &tier->request;
    const struct plan_node *url = field_of(tier, "request.url"),
                           *tls = field_of(tier, "request.tls");
    struct error err;
    rule->variant_count = MAX(rule->variants.count, 1);
    if (url == NULL || url->kind != NODE_SCALAR)
        return;
    if (!split_url(tier, rule->url.text != NULL || rule->url.unset != NULL ? url->text : "",
                   &reader->plan->arena, &err)) {
        tier->key = (struct template){0};
        complain_of(reader, url, "request.url", &err);
        return;
    }
    if (rule->sitemap != NULL)
        check_sitemap(reader, tier);
    else if ((tier->key.name_count > 0) != tier_has_list(tier))
        complain(reader, url,
                 tier_has_list(tier)
                     ? "with hot_keys, request.url needs a placeholder, as in /products/{id}"
                     : "request.url has a placeholder, so the tier needs hot_keys");
    if (tls != NULL && rule->url.text != NULL && strncasecmp(rule->origin, "https", 5) != 0)
        complain(reader, tls, "request.tls is set, but request.url does not begin with https://");
    if (rule->match != NULL && reader->plan->redis.proxy)
        complain(reader, field_of(tier, "request.match"),
                 "request.match needs SCAN, which redis.proxy rules out");
}
