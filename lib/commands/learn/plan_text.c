#include "commands/learn/plan_text.h"

enum { IN_TIER = 4, LINE_WIDTH = 100 };

void plan_text_add_comment(struct buffer *out, int indent, const char *format, ...) {
    char text[2048];
    FORMAT_INTO(text, format);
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

void plan_text_add_commented(struct buffer *out, struct slice text) {
    while (text.length > 0) {
        buffer_add(out, LITERAL("# "));
        buffer_add(out, slice_split(&text, '\n'));
        buffer_add_char(out, '\n');
    }
}

/* Jitter goes down, so that no key outlives what the application allowed. */
static void add_ttl(struct buffer *out, uint64_t seen) {
    static const uint64_t units[] = {86400, 3600, 60, 1};
    const uint64_t seconds = seen > 0 ? seen : GUESSED_TTL;
    size_t unit = 0;
    while (seconds % units[unit] != 0)
        unit++;
    buffer_printf(out, "    ttl: {base: %ju%c, spread: down}%s\n",
                  (uintmax_t)(seconds / units[unit]), "dhms"[unit],
                  seen > 0 ? "" : "   # a guess: no key showed a TTL");
}

static void add_line(struct buffer *out, const char *before, const char *scalar,
                     const char *after) {
    buffer_add(out, slice_of(before));
    settings_add_scalar(out, scalar);
    buffer_printf(out, "%s\n", after);
}

/* Bare text could be taken for a whole key, so it goes into a map. */
static void add_entry(struct buffer *out, const struct draft *draft, struct slice parts) {
    struct slice values[TEMPLATE_MAX_NAMES];
    parts_split(parts, draft->key_column_count, values);
    const enum column_type type = draft->table->columns.at[draft->key_columns[0]].type;
    if (draft->key_column_count == 1 && (type_is_integer(type) || type == TYPE_UUID)) {
        buffer_add(out, values[0]);
        return;
    }
    for (size_t i = 0; i < draft->key_column_count; i++) {
        buffer_add(out, i > 0 ? LITERAL(", ") : LITERAL("{"));
        settings_add_scalar(out, draft->key_names[i]);
        buffer_add(out, LITERAL(": "));
        settings_add_scalar(out, values[i].data);
    }
    buffer_add_char(out, '}');
}

static void add_hot_keys(struct buffer *out, const struct draft *draft,
                         const struct seen_keys *seen, size_t room) {
    const size_t start = out->length;
    SCOPED(buffer) entry = {0};
    size_t added = 0;
    buffer_add(out, LITERAL("    hot_keys: ["));
    for (size_t line = start; added < seen->count && (added == 0 || out->length - start < room);
         added++) {
        entry.length = 0;
        add_entry(&entry, draft, seen->entries[added]);
        const bool is_full = added > 0 && out->length - line + entry.length + 3 > LINE_WIDTH;
        line = is_full ? out->length + 2 : line;
        buffer_add(out, slice_of(is_full ? ",\n      " : added > 0 ? ", " : ""));
        buffer_add(out, buffer_slice(&entry));
    }
    buffer_add(out, LITERAL("]\n"));
    if (added < seen->count)
        plan_text_add_comment(out, IN_TIER, "The plan has no room for %s more.",
                              show_count(seen->count - added).text);
}

struct tier_text {
    const struct draft *draft;
    const struct seen_keys *seen;
    bool is_listed; /* it warms only the keys that were seen */
    size_t room;
};

static void add_head(struct buffer *out, const char *name, const char *key, const char *cache) {
    add_line(out, "  - name: ", name, "");
    add_line(out, "    key: ", key, "");
    if (cache != NULL)
        buffer_printf(out, "    cache: %s\n", cache);
}

/* Adds the query, and what says which of its rows are warmed. */
static void add_rows(struct buffer *out, const struct tier_text *tier, const char *selection,
                     const char *order) {
    const struct draft *draft = tier->draft;
    SCOPED(buffer) query = {0};
    buffer_printf(&query, "SELECT %s", selection);
    draft_add_source(&query, draft, tier->is_listed || draft->parents_query != NULL,
                     tier->seen != NULL ? &tier->seen->conditions : &draft->conditions);
    if (order != NULL)
        buffer_printf(&query, "\nORDER BY %s", order);
    add_query(out, buffer_text(&query));
    if (tier->is_listed && draft->key_column_count > 0)
        add_hot_keys(out, draft, tier->seen, tier->room);
    else if (draft->parents_query != NULL)
        add_line(out, "    hot_keys: {query: ", draft->parents_query, "}");
    else if (draft->split_by != NULL)
        add_line(out, "    split_by: ", draft->split_by, "");
}

static void add_created_tier(struct buffer *out, const struct tier_text *tier) {
    const struct draft *draft = tier->draft;
    SCOPED(buffer) text = {0};
    buffer_printf(&text, "%s-created", draft->name);
    add_head(out, buffer_text(&text), draft->created_key, draft->cache);
    plan_text_add_comment(out, IN_TIER, "Cache::flexible takes a value without this for a miss.");
    buffer_add(out, LITERAL("    value: {column: flexible_created}\n    write: {compare: off}\n"));
    add_ttl(out, tier->seen->ttl);
    buffer_set(&text, LITERAL("DISTINCT "));
    for (size_t i = 0; i < draft->key_column_count; i++) {
        const struct column *column = &draft->table->columns.at[draft->key_columns[i]];
        const char *name = draft->key_names[i];
        settings_add_selection(
            &text, &(struct field_source){.column = column,
                                          .alias = strcmp(name, column->name) != 0 ? name : NULL});
        buffer_add(&text, LITERAL(", "));
    }
    buffer_add(&text, LITERAL("extract(epoch FROM now())::bigint AS flexible_created"));
    add_rows(out, tier, buffer_text(&text), NULL);
}

static void add_remarks(struct buffer *out, const struct tier_text *tier) {
    const struct draft *draft = tier->draft;
    const struct seen_keys *seen = tier->seen;
    if (draft->marker != NULL && tier->is_listed)
        plan_text_add_comment(out, IN_TIER,
                              "missing: {value: %s}   # the application's marker for no row",
                              draft->marker);
    for (size_t i = 0; i < draft->to_mend.count; i++)
        plan_text_add_comment(out, IN_TIER, "UNEXPLAINED: %s", draft->to_mend.at[i]);
    for (size_t i = 0; i < draft->secret_columns.count; i++)
        plan_text_add_comment(out, IN_TIER, "Left out: the column %s, which looks secret",
                              draft->secret_columns.at[i]);
    if (seen == NULL)
        plan_text_add_comment(out, IN_TIER,
                              "This warms every row. Add the conditions by which the application "
                              "hides some.");
    else if (!tier->is_listed)
        plan_text_add_comment(out, IN_TIER,
                              "The conditions leave out %s of %s. Add any rule that another table "
                              "holds.",
                              show_count(seen->rows_left_out).text,
                              show_counted(seen->rows, "row").text);
}

void plan_text_add_tier(struct buffer *out, const struct draft *draft, const struct seen_keys *seen,
                        bool all_rows, size_t room) {
    const struct tier_text tier = {draft, seen, seen != NULL && !all_rows, room};
    add_head(out, draft->name, draft->key, draft->cache);
    if (draft->value != NULL)
        buffer_printf(out, "    value: %s\n", draft->value);
    add_ttl(out, seen != NULL ? seen->ttl : 0);
    if (seen != NULL && seen->lacks_ttl)
        buffer_add(out, LITERAL("    write: {existing: keep}   # a key with no TTL may be the only "
                                "copy\n"));
    add_remarks(out, &tier);
    add_rows(out, &tier, draft->selection, draft->order);
    if (seen != NULL && draft->created_key != NULL)
        add_created_tier(out, &tier);
}
