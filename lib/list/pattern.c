#include "list/pattern.h"

#include "key/patterns.h"

#include <ctype.h>
#include <limits.h>
#include <wchar.h>

/* Anyone can write to a log, so a line gets only so many tries at dividing its words. */
enum { MOST_TRIES = 200 };

static bool is_blank(char byte) {
    return byte == ' ' || byte == '\t';
}

static bool is_one_of(char byte, const char *bytes) {
    return byte != '\0' && strchr(bytes, byte) != NULL;
}

static void add_ends(bool *ends, const char *bytes) {
    for (; *bytes != '\0'; bytes++)
        ends[(unsigned char)*bytes] = true;
}

/* The UTF-16 unit of the \uXXXX that `text` begins with, or -1. */
static int escaped_unit(struct slice text) {
    if (text.length < 6 || !slice_starts(text, LITERAL("\\u")))
        return -1;
    const int high = hex_byte(slice_from(text, 2)), low = hex_byte(slice_from(text, 4));
    return high < 0 || low < 0 ? -1 : high << 8 | low;
}

/* Adds the character of such an escape, and returns the escape's length, or 0. */
static size_t add_escaped_character(struct slice text, struct buffer *out) {
    const int byte = slice_starts(text, LITERAL("\\x")) ? hex_byte(slice_from(text, 2)) : -1;
    if (byte >= 0) { /* as nginx and Apache spell it */
        buffer_add_char(out, (char)byte);
        return 4;
    }
    int code = escaped_unit(text);
    const int low = code >> 10 == 0x36 ? escaped_unit(slice_from(text, 6)) : -1;
    if (low >> 10 == 0x37)
        code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
    char bytes[MB_LEN_MAX];
    const size_t size = code > 0 ? wcrtomb(bytes, code, &(mbstate_t){0}) : SIZE_MAX;
    if (size == SIZE_MAX)
        return 0;
    buffer_add(out, (struct slice){bytes, size});
    return code > 0xffff ? 12 : 6;
}

/* Undoes a log's escapes. Outside a JSON object, only those that cannot be a name such as CORP\tom.
 */
static struct slice unescape(struct slice text, struct buffer *out) {
    static const char letters[] = "\"/\\nrt", bytes[] = "\"/\\\n\r\t";
    const bool is_json =
        slice_find(text, LITERAL("\":")) != NULL && slice_find(text, LITERAL("{")) != NULL;
    out->length = 0;
    for (const char *at; (at = memchr(text.data, '\\', text.length)) != NULL;) {
        buffer_add(out, (struct slice){text.data, (size_t)(at - text.data)});
        text = slice_from(text, (size_t)(at - text.data));
        const char *letter =
            text.length > 1 ? memchr(letters, at[1], is_json ? sizeof letters - 1 : 2) : NULL;
        size_t length = add_escaped_character(text, out);
        if (length == 0) {
            buffer_add_char(out, *(letter != NULL ? &bytes[letter - letters] : at));
            length = letter != NULL ? 2 : 1;
        }
        text = slice_from(text, length);
    }
    buffer_add(out, text);
    return buffer_slice(out);
}

/* A column of text may hold the divider itself, as in sku-7. */
static bool takes_ids(const struct key_list *list, const char *name) {
    const size_t index = template_find_name(&list->tier->key, slice_of(name));
    return index < list->tier->key.name_count &&
           (list->types == NULL || list->tier->query.text == NULL ||
            type_is_integer(list->types[index]) || list->types[index] == TYPE_UUID);
}

void list_pattern_parse(struct list_pattern *pattern, const struct key_list *list,
                        struct arena *arena) {
    const struct hot_keys *rule = &list->tier->hot_keys;
    const struct template *shape = &pattern->shape;
    const char *text = rule->pattern;
    *pattern = (struct list_pattern){0};
    if (strstr(text, ":rest}") != NULL) /* its value must have no escapes */
        text = arena_slice(arena, unescape(slice_of(text), &pattern->unescaped)).data;
    if (!pattern_shape_parse(&pattern->shape, pattern->kinds, text, list->tier, arena,
                             &(struct error){0}))
        pattern_shape_parse(&pattern->shape, pattern->kinds, rule->pattern, list->tier, arena,
                            &(struct error){0});
    pattern->is_path = text[0] == '/';
    pattern->spells_escapes = strchr(text, '\\') != NULL;
    add_ends(pattern->ends_url, "#\" \t\r\n");
    if (rule->from == NULL && strcasestr(rule->file, ".csv") != NULL) /* it sees whole rows */
        add_ends(pattern->ends_url, ",;");
    memcpy(pattern->ends, pattern->ends_url, sizeof pattern->ends);
    add_ends(pattern->ends_url, "<");
    add_ends(pattern->ends, pattern->spells_escapes ? "/?'\\" : "/?'");
    if (strpbrk(text, "?&") != NULL) /* the pattern reaches into a query string */
        add_ends(pattern->ends, "&");
    for (size_t i = 1; i < shape->use_count; i++)
        pattern->seeks_id[i] =
            pattern->kinds[i] == CAPTURE_WORD &&
            !pattern->ends[(unsigned char)shape->literals[i].data[0]] &&
            !template_has_name(&list->tier->key, shape->names[i - 1]) &&
            (rule->rank_by == NULL || strcmp(rule->rank_by, shape->names[i - 1]) != 0) &&
            takes_ids(list, shape->names[i]);
    const struct slice first = shape->literals[0];
    pattern->anchor.data = first.data;
    while (pattern->anchor.length < first.length && !is_blank(first.data[pattern->anchor.length]))
        pattern->anchor.length++;
}

void list_pattern_free(struct list_pattern *pattern) {
    buffer_free(&pattern->unescaped);
}

/* Returns where the path begins, if an absolute URL is at `at`. */
static const char *pass_origin(const char *at, const char *end) {
    const struct slice text = {at, (size_t)(end - at)};
    if (!slice_starts(text, LITERAL("http://")) && !slice_starts(text, LITERAL("https://")))
        return at;
    for (at += strlen("http://") + (at[4] == 's'); at < end && !is_one_of(*at, "/? \t\"<");)
        at++;
    return at;
}

/* Returns where `literal` ends, or NULL if it is not at `at`. Blanks stand for any run of blanks,
 * since tools pad their columns. A URL may have an origin and a query that the pattern lacks. */
static const char *pass_literal(struct slice literal, const char *at, const char *end) {
    if (literal.length == 0 || (!is_blank(literal.data[literal.length - 1]) &&
                                slice_starts((struct slice){at, (size_t)(end - at)}, literal)))
        return at + literal.length;
    for (size_t i = 0; i < literal.length; i++) {
        const char byte = literal.data[i];
        const bool follows_blank = i > 0 && is_blank(literal.data[i - 1]);
        if (follows_blank && is_blank(byte))
            continue;
        if (follows_blank && byte == '/' && at < end && *at == 'h')
            at = pass_origin(at, end);
        else if (at < end && (*at == '?' || *at == '&') && is_one_of(byte, " \t\"'<"))
            while (at < end && *at != byte && !is_one_of(*at, " \t\""))
                at++;
        if (at == end || (is_blank(byte) ? !is_blank(*at) : *at != byte))
            return NULL;
        for (at++; is_blank(byte) && at < end && is_blank(*at);)
            at++;
    }
    return at;
}

struct line_match {
    const struct list_pattern *pattern;
    const char *line, *start, *end; /* `start` is that of the match */
    struct slice *values;
    const char *resume; /* where the first placeholder ended */
    int tries;
};

static inline const char *find_end(const bool *ends, struct slice next, const char *at,
                                   const char *end) {
    const int first = next.length > 0 ? next.data[0] : INT_MIN;
    while (at < end && !ends[(unsigned char)*at] &&
           (*at != first || pass_literal(next, at, end) == NULL))
        at++;
    return at;
}

/* Whether all that stands before `at`, of the URL that it is in, is an origin and a slash. */
static bool is_home(const struct line_match *attempt, const char *at) {
    const char *url = at;
    while (url > attempt->line && !is_one_of(url[-1], " \t\"'>=[,;"))
        url--;
    const char *path = pass_origin(url, at);
    return url < at && (path == at || (path == at - 1 && *path == '/'));
}

/* Sets the value of placeholder `i`, which begins at `at`, and returns its end. */
static const char *take_value(struct line_match *attempt, size_t i, const char *at) {
    const struct list_pattern *pattern = attempt->pattern;
    const struct slice next = pattern->shape.literals[i + 1];
    const bool is_rest = pattern->kinds[i] == CAPTURE_REST;
    const char *end = attempt->end;
    struct slice *value = &attempt->values[i];
    if (pattern->kinds[i] == CAPTURE_DIGITS) {
        *value = slice_take_digits(&(struct slice){at, (size_t)(end - at)}, SIZE_MAX);
        at += value->length;
        if (next.length == 0 && at < end && isalpha((unsigned char)*at)) /* 550e8400 is no 550 */
            value->length = 0;
        return at;
    }
    const char *start =
        is_rest && (at == attempt->line || at[-1] != '/') ? pass_origin(at, end) : at;
    at = find_end(is_rest ? pattern->ends_url : pattern->ends, next, start, end);
    if (!is_rest && at < end && *at == '/' && at > start && at[-1] == '<' && next.length == 0)
        at--; /* a closing tag */
    *value = (struct slice){start, (size_t)(at - start)};
    if (at < end && *at == '<' && value->length >= 3 && memcmp(at - 3, "]]>", 3) == 0)
        value->length -= 3;
    if (is_rest && value->length > 0 && at[-1] == '\'' && attempt->start > attempt->line &&
        attempt->start[-1] == '\'')
        value->length--;
    if (is_rest && value->length == 0 && is_home(attempt, start))
        *value = LITERAL("/");
    return at;
}

static bool is_id(struct slice value) {
    return slice_is_digits(value) || (value.length == UUID_LENGTH && starts_with_uuid(value));
}

static bool match_from(struct line_match *attempt, size_t i, const char *at);

/* For a word that may hold the text which divides it from an id, as a slug holds dashes. Digits
 * follow the last divider. Any other id follows the first that leaves a number or a UUID. */
static bool match_divided(struct line_match *attempt, size_t i, const char *start) {
    const struct list_pattern *pattern = attempt->pattern;
    const struct slice *literals = pattern->shape.literals;
    const bool is_digits = pattern->kinds[i + 1] == CAPTURE_DIGITS;
    const bool *ends = pattern->kinds[i] == CAPTURE_REST ? pattern->ends_url : pattern->ends;
    const size_t most = (size_t)(find_end(ends, LITERAL(""), start, attempt->end) - start);
    if (i == 0 && is_digits)
        attempt->resume = start + most;
    for (size_t n = 0; n < most && attempt->tries < MOST_TRIES; n++) {
        attempt->values[i] = (struct slice){start, is_digits ? most - n : n + 1};
        const char *at =
            pass_literal(literals[i + 1], start + attempt->values[i].length, attempt->end);
        if (at == NULL)
            continue;
        attempt->tries++;
        if (match_from(attempt, i + 1, at) && (is_digits || is_id(attempt->values[i + 1])))
            return true;
        if (is_digits && literals[i + 2].length == 0) /* set-6-cups has no id */
            break;
    }
    return false;
}

static bool match_from(struct line_match *attempt, size_t i, const char *at) {
    const struct list_pattern *pattern = attempt->pattern;
    for (; at != NULL && i < pattern->shape.use_count; i++) {
        if (i + 1 < pattern->shape.use_count && pattern->kinds[i] != CAPTURE_DIGITS) {
            if (pattern->kinds[i + 1] == CAPTURE_DIGITS)
                return match_divided(attempt, i, at);
            if (pattern->seeks_id[i + 1] && match_divided(attempt, i, at))
                return true;
        }
        at = take_value(attempt, i, at);
        if (i == 0)
            attempt->resume = at;
        if (attempt->values[i].length == 0)
            return false;
        if (pattern->shape.literals[i + 1].length > 0)
            at = pass_literal(pattern->shape.literals[i + 1], at, attempt->end);
    }
    return at != NULL;
}

/* In an access log, the URL that follows the request's protocol is the referrer. */
static bool is_in_referrer(struct slice text, const char *path) {
    return path > text.data && path[-1] != ' ' &&
           memmem(text.data, (size_t)(path - text.data), " HTTP/", strlen(" HTTP/")) != NULL;
}

/* For short lines, memchr and a comparison cost less than the table that memmem sets up. It looks
 * for the last byte, since the first is mostly a quote or a slash, of which a line has many. */
static const char *find_anchor(struct slice anchor, const char *at, const char *end) {
    if (anchor.length == 0)
        return at;
    const size_t last = anchor.length - 1;
    for (; (size_t)(end - at) > last; at++) {
        const char *found = memchr(at + last, anchor.data[last], (size_t)(end - at) - last);
        if (found == NULL)
            break;
        at = found - last;
        if (*at == anchor.data[0] && memcmp(at, anchor.data, last) == 0)
            return at;
    }
    return NULL;
}

bool list_pattern_find(struct list_pattern *pattern, struct slice text, struct slice *values) {
    if (!pattern->spells_escapes && text.length > 0 && memchr(text.data, '\\', text.length) != NULL)
        text = unescape(text, &pattern->unescaped);
    const struct slice first = pattern->shape.literals[0];
    const char *at = text.data, *end = text.data + text.length;
    struct line_match attempt = {pattern, text.data, .end = end, .values = values};
    if (pattern->is_path && first.length == 1 && pattern->kinds[0] == CAPTURE_REST)
        at = pass_origin(at, end);
    while (at < end && (at = find_anchor(pattern->anchor, at, end)) != NULL) {
        attempt.start = attempt.resume = at;
        if (match_from(&attempt, 0,
                       pass_literal(slice_from(first, pattern->anchor.length),
                                    at + pattern->anchor.length, end)))
            return !pattern->is_path || !is_in_referrer(text, at);
        /* A match that began within that placeholder would fail in the same way. */
        const size_t tried = (size_t)(attempt.resume - at);
        at += tried > first.length ? tried - first.length : 1;
    }
    return false;
}
