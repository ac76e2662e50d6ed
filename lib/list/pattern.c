#include "list/pattern.h"

static bool is_blank(char byte) {
    return byte == ' ' || byte == '\t';
}

static void add_ends(struct list_pattern *pattern, const char *bytes) {
    for (; *bytes != '\0'; bytes++)
        pattern->ends[(unsigned char)*bytes] = true;
}

void list_pattern_parse(struct list_pattern *pattern, const char *text, const char *more_ends,
                        struct arena *arena) {
    *pattern = (struct list_pattern){.is_path = text[0] == '/'};
    template_parse(&pattern->shape, text, arena, &(struct error){0});
    add_ends(pattern, "/?#\"' \t\r\n");
    add_ends(pattern, more_ends);
    if (strpbrk(text, "?&") != NULL) /* the pattern reaches into a query string */
        add_ends(pattern, "&");
    const struct slice first = pattern->shape.literals[0];
    pattern->anchor.data = first.data;
    while (pattern->anchor.length < first.length && !is_blank(first.data[pattern->anchor.length]))
        pattern->anchor.length++;
}

/* Returns where `literal` ends, or NULL if it is not at `at`. Blanks stand for any run of blanks,
 * since tools pad their columns. */
static const char *pass_literal(struct slice literal, const char *at, const char *end) {
    if (literal.length == 0 || (!is_blank(literal.data[literal.length - 1]) &&
                                slice_starts((struct slice){at, (size_t)(end - at)}, literal)))
        return at + literal.length;
    for (size_t i = 0; i < literal.length; i++) {
        if (!is_blank(literal.data[i])) {
            if (at == end || *at++ != literal.data[i])
                return NULL;
        } else if (i == 0 || !is_blank(literal.data[i - 1])) {
            if (at == end || !is_blank(*at))
                return NULL;
            while (at < end && is_blank(*at))
                at++;
        }
    }
    return at;
}

/* Matches what follows the anchor, and sets `*resume` to where the first placeholder ended. */
static bool match_rest(const struct list_pattern *pattern, const char *at, const char *end,
                       struct slice *values, const char **resume) {
    const struct template *shape = &pattern->shape;
    at = pass_literal(slice_from(shape->literals[0], pattern->anchor.length), at, end);
    for (size_t i = 0; at != NULL && i < shape->use_count; i++) {
        const struct slice next = shape->literals[i + 1];
        const char *start = at;
        while (at < end && !pattern->ends[(unsigned char)*at] &&
               (next.length == 0 || *at != next.data[0] || pass_literal(next, at, end) == NULL))
            at++;
        if (i == 0)
            *resume = at;
        if (at == start)
            return false;
        values[shape->uses[i]] = (struct slice){start, (size_t)(at - start)};
        at = pass_literal(next, at, end);
    }
    return at != NULL;
}

/* In an access log, the URL that follows the request's protocol is the referrer. */
static bool is_in_referrer(struct slice text, const char *path) {
    return path > text.data && path[-1] != ' ' &&
           memmem(text.data, (size_t)(path - text.data), " HTTP/", strlen(" HTTP/")) != NULL;
}

/* For short lines, memchr and a comparison cost less than the table that memmem sets up. */
static const char *find_anchor(struct slice anchor, const char *at, const char *end) {
    if (anchor.length == 0)
        return at;
    while ((at = memchr(at, anchor.data[0], (size_t)(end - at))) != NULL &&
           !slice_starts((struct slice){at, (size_t)(end - at)}, anchor))
        at++;
    return at;
}

bool list_pattern_find(const struct list_pattern *pattern, struct slice text,
                       struct slice *values) {
    const char *end = text.data + text.length;
    for (const char *at = text.data; at < end;) {
        at = find_anchor(pattern->anchor, at, end);
        if (at == NULL)
            return false;
        const char *resume = at;
        if (match_rest(pattern, at + pattern->anchor.length, end, values, &resume))
            return !pattern->is_path || !is_in_referrer(text, at);
        /* A match that began within that placeholder would fail in the same way. */
        const size_t tried = (size_t)(resume - at), lead = pattern->shape.literals[0].length;
        at += tried > lead ? tried - lead : 1;
    }
    return false;
}
