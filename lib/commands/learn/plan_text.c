/* Writes drafts as the tiers of a plan. Names and sentences stay text, whatever they hold. */
#include "commands/learn/draft.h"

enum { IN_TIER = 4, LINE_WIDTH = 100 };

void plan_text_add_comment(struct buffer *out, int indent, const char *format, ...) {
    char text[2048];
    SCOPED(arena) arena = {0};
    FORMAT_INTO(text, format);
    buffer_printf(out, "%*s# %s\n", indent, "", yaml_escaped(slice_of(text), "", &arena));
}

void plan_text_add_lines(struct buffer *out, const char *before, struct slice text) {
    FOR_EACH_PART (line, text, '\n')
        buffer_printf(out, "%s%.*s\n", before, (int)line.length, line.data);
}

struct tier_text {
    struct buffer *out;
    const struct draft *draft;
    const struct seen_keys *seen;
    bool is_listed; /* it warms only the keys that were seen */
    size_t room;
    struct arena *arena;
};

/* SQL goes into a | block, unless a name in it has a character that only quotes can hold. */
static void add_query(const struct tier_text *tier, struct slice query) {
    const size_t with_breaks_escaped = query.length + slice_count(query, '\n') * strlen("x0a");
    if (strlen(yaml_escaped(query, "", tier->arena)) > with_breaks_escaped) {
        buffer_printf(tier->out, "    query: \"%s\"\n", yaml_escaped(query, "\"\\", tier->arena));
    } else {
        buffer_add(tier->out, LITERAL("    query: |\n"));
        plan_text_add_lines(tier->out, "      ", query);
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

/* Bare text could be taken for a whole key, so it goes into a map. */
static const char *entry_text(const struct draft *draft, struct slice parts, struct arena *arena) {
    const enum column_type type = draft->key_columns[0].column->type;
    if (draft->key_column_count == 1 && (type_is_integer(type) || type == TYPE_UUID))
        return parts.data;
    struct names pairs = {0};
    FOR_EACH (key, draft->key_columns, draft->key_column_count) {
        const char *value = yaml_scalar(slice_split(&parts, '\0').data, arena);
        names_printf(&pairs, arena, "%s: %s", yaml_scalar(key->name, arena), value);
    }
    return arena_printf(arena, "{%s}", names_joined(&pairs, ", ", arena));
}

static void add_hot_keys(const struct tier_text *tier) {
    struct buffer *out = tier->out;
    const size_t start = out->length, count = tier->seen->count;
    size_t added = 0;
    buffer_add(out, LITERAL("    hot_keys: ["));
    for (size_t line = start; added < count && (added == 0 || out->length - start < tier->room);
         added++) {
        const char *entry = entry_text(tier->draft, tier->seen->entries[added], tier->arena);
        const bool is_full = added > 0 && out->length - line + strlen(entry) + 3 > LINE_WIDTH;
        line = is_full ? out->length + 2 : line;
        buffer_printf(out, "%s%s", is_full ? ",\n      " : added > 0 ? ", " : "", entry);
    }
    buffer_add(out, LITERAL("]\n"));
    if (added < count)
        plan_text_add_comment(out, IN_TIER, "The plan has no room for %s more.",
                              show_count(count - added).text);
}

static void add_head(const struct tier_text *tier, const char *name, const char *key) {
    buffer_printf(tier->out, "  - name: %s\n    key: %s\n", yaml_scalar(name, tier->arena),
                  yaml_scalar(key, tier->arena));
    if (tier->draft->cache != NULL)
        buffer_printf(tier->out, "    cache: %s\n", tier->draft->cache);
}

/* Adds the query, and what says which of its rows are warmed. */
static void add_rows(const struct tier_text *tier, const char *selection, const char *order) {
    const struct draft *draft = tier->draft;
    const char *source = draft_source(
        draft, tier->is_listed || draft->parents_query != NULL,
        tier->seen != NULL ? &tier->seen->conditions : &draft->conditions, tier->arena);
    add_query(tier, slice_of(arena_printf(tier->arena, "SELECT %s%s%s%s", selection, source,
                                          order[0] != '\0' ? "\nORDER BY " : "", order)));
    if (tier->is_listed && draft->key_column_count > 0)
        add_hot_keys(tier);
    else if (draft->parents_query != NULL)
        buffer_printf(tier->out, "    hot_keys: {query: %s}\n",
                      yaml_scalar(draft->parents_query, tier->arena));
    else if (draft->split_by != NULL)
        buffer_printf(tier->out, "    split_by: %s\n", yaml_scalar(draft->split_by, tier->arena));
}

static void add_time_tier(const struct tier_text *tier) {
    const struct draft *draft = tier->draft;
    add_head(tier, arena_printf(tier->arena, "%s-created", draft->name), draft->time_key);
    plan_text_add_comment(tier->out, IN_TIER, "%s takes a value without this for a miss.",
                          draft->time_keys->call);
    buffer_printf(tier->out, "    value: {column: %s}\n    write: {compare: off}\n",
                  draft->time_keys->column);
    add_ttl(tier->out, tier->seen->ttl);
    SCOPED(buffer) selection = {0};
    buffer_add(&selection, LITERAL("DISTINCT "));
    FOR_EACH (key, draft->key_columns, draft->key_column_count) {
        const struct field_source field = {
            .column = key->column,
            .alias = strcmp(key->name, key->column->name) != 0 ? key->name : NULL};
        buffer_printf(&selection, "%s, ", settings_selection(&field, tier->arena));
    }
    buffer_printf(&selection, "extract(epoch FROM now())::bigint AS %s", draft->time_keys->column);
    add_rows(tier, buffer_text(&selection), "");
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
                        size_t room) {
    SCOPED(arena) arena = {0};
    const struct tier_text tier = {out,  draft, seen, seen != NULL && !seen->is_widened,
                                   room, &arena};
    add_head(&tier, draft->name, draft->key);
    if (draft->value != NULL)
        buffer_printf(out, "    value: %s\n", draft->value);
    add_ttl(out, seen != NULL ? seen->ttl : 0);
    if (seen != NULL && seen->lacks_ttl)
        buffer_add(
            out,
            LITERAL("    write: {existing: keep}   # a key with no TTL may be the only copy\n"));
    add_remarks(out, &tier);
    add_rows(&tier, draft->selection, draft->order);
    if (seen != NULL && draft->time_key != NULL)
        add_time_tier(&tier);
}
