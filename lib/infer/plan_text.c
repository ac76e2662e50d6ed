#include "infer/plan_text.h"

#include <stdarg.h>
#include <stdio.h>

enum { IN_TIER = 4 };

void plan_text_add_comment(struct buffer *out, int indent, const char *format, ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    buffer_printf(out, "%*s# ", indent, "");
    settings_add_escaped(out, slice_of(text), "");
    buffer_add_char(out, '\n');
}

/* SQL goes into a | block, unless a name in it has a character that only quotes can hold. */
static void add_query(struct buffer *out, const char *query) {
    const size_t start = out->length;
    bool has_escapes = false;
    buffer_add(out, LITERAL("    query: |\n"));
    for (struct slice rest = slice_of(query); rest.length > 0;) {
        buffer_add(out, LITERAL("      "));
        has_escapes |= settings_add_escaped(out, slice_split(&rest, '\n'), "");
        buffer_add_char(out, '\n');
    }
    if (!has_escapes)
        return;
    out->length = start;
    buffer_add(out, LITERAL("    query: \""));
    settings_add_escaped(out, slice_of(query), "\"\\");
    buffer_add(out, LITERAL("\"\n"));
}

static void add_ttl(struct buffer *out, double seconds) {
    static const struct {
        uint64_t seconds;
        char letter;
    } units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}};
    static const double LONGEST = 3000 * 86400.0; /* leaves room for the jitter */
    if (seconds == 0) {
        buffer_add(out, LITERAL("    ttl: {base: 1h}   # a guess: no key showed a TTL\n"));
        return;
    }
    const uint64_t whole = (uint64_t)MIN(seconds, LONGEST);
    size_t unit = 0;
    while (whole % units[unit].seconds != 0)
        unit++;
    buffer_printf(out, "    ttl: {base: %ju%c}\n", (uintmax_t)(whole / units[unit].seconds),
                  units[unit].letter);
}

static void add_hot_keys_advice(struct buffer *out, const struct draft *draft) {
    struct buffer pattern = {0};
    for (size_t i = 0; i < draft->glob.length; i++)
        buffer_add(&pattern, draft->glob.data[i] == '\'' ? LITERAL("'\\''")
                                                         : (struct slice){&draft->glob.data[i], 1});
    if (draft->parents_query != NULL)
        plan_text_add_comment(out, IN_TIER,
                              "This warms every list, empty ones too. For only the hottest, use:");
    else
        plan_text_add_comment(
            out, IN_TIER,
            "This warms every row. For only the hottest, select `WHERE %s` and add%s:",
            draft->lookup, draft->split_by != NULL ? ", in place of split_by" : "");
    plan_text_add_comment(out, IN_TIER,
                          "hot_keys: {file: hot.txt}   # preheat discover --match '%s' > hot.txt",
                          pattern.length > 0 ? buffer_text(&pattern) : "PATTERN");
    if (draft->marker != NULL)
        plan_text_add_comment(out, IN_TIER,
                              "missing: {value: %s}   # the application's marker for no row",
                              draft->marker);
    buffer_free(&pattern);
}

void plan_text_begin(struct buffer *out) {
    buffer_add(out, LITERAL("write: {compare: block, recheck: true}\ntiers:\n"));
}

static void add_line(struct buffer *out, const char *before, const char *scalar,
                     const char *after) {
    buffer_add(out, slice_of(before));
    settings_add_scalar(out, scalar);
    buffer_printf(out, "%s\n", after);
}

void plan_text_add_tier(struct buffer *out, const struct draft *draft) {
    add_line(out, "  - name: ", draft->name, "");
    add_line(out, "    key: ", draft->key, "");
    if (draft->cache != NULL)
        buffer_printf(out, "    cache: %s\n", draft->cache);
    for (size_t i = 0; i < draft->doubts.count; i++)
        plan_text_add_comment(out, IN_TIER, "UNEXPLAINED: %s", draft->doubts.at[i]);
    if (draft->parents_query != NULL)
        add_line(out, "    hot_keys: {query: ", draft->parents_query, "}");
    add_query(out, draft->query);
    if (draft->split_by != NULL)
        add_line(out, "    split_by: ", draft->split_by, "");
    if (draft->value != NULL)
        buffer_printf(out, "    value: %s\n", draft->value);
    add_ttl(out, draft->ttl);
    if (draft->lookup != NULL)
        add_hot_keys_advice(out, draft);
}
