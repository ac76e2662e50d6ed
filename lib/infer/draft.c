#include "infer/draft.h"

#include "value/codec.h"

#include <math.h>

struct drafting {
    const struct table *table;
    struct arena *arena;
    struct buffer key, selection;
    struct names selected; /* the names of the query's columns */
    size_t key_columns[KEY_MOST_PARTS];
    const char *key_names[KEY_MOST_PARTS]; /* of those columns, in the query */
    size_t key_column_count;
    bool *is_required; /* for each column: a NULL in it would make a bad row */
    const char *parents_query;
    size_t prefix_left; /* bytes at the start of the key that are the framework's */
};

static const char *take_text(struct buffer *buffer, struct arena *arena) {
    const char *text = buffer->length > 0 ? arena_slice(arena, buffer_slice(buffer)).data : NULL;
    buffer_free(buffer);
    return text;
}

static struct drafting drafting_for(const struct table *table, size_t field_count,
                                    struct arena *arena) {
    return (struct drafting){
        table, arena, .selected = names_with_room(field_count + KEY_MOST_PARTS, arena),
        .is_required = arena_allocate(arena, table->columns.count, sizeof(bool))};
}

static void add_literal(struct drafting *drafting, struct slice text) {
    const size_t skipped = MIN(drafting->prefix_left, text.length);
    drafting->prefix_left -= skipped;
    template_spell_literal(&drafting->key, slice_from(text, skipped));
}

static const char *name_in_query(const struct field_source *field) {
    return field->alias != NULL ? field->alias : field->column->name;
}

static void select_field(struct drafting *drafting, const struct field_source *field) {
    if (drafting->selected.count > 0)
        buffer_add(&drafting->selection, LITERAL(", "));
    settings_add_selection(&drafting->selection, field);
    drafting->selected.at[drafting->selected.count++] = name_in_query(field);
}

static bool suits_placeholder(const char *name) {
    return strpbrk(name, "{}|") == NULL && slice_trim(slice_of(name)).length == strlen(name);
}

/* The column is selected once more if the value lacks it, or has it in another spelling. */
static void add_placeholder(struct drafting *drafting, size_t index,
                            const struct field_source *fields, size_t field_count) {
    const struct column *column = &drafting->table->columns.at[index];
    const char **name = &drafting->key_names[drafting->key_column_count];
    drafting->key_columns[drafting->key_column_count++] = index;
    drafting->is_required[index] = true;
    for (const struct field_source *field = fields; field < fields + field_count; field++) {
        if (field->column == column && field->cast == NULL &&
            suits_placeholder(name_in_query(field))) {
            *name = name_in_query(field);
            buffer_printf(&drafting->key, "{%s}", *name);
            return;
        }
    }
    struct field_source added = {.column = column};
    for (size_t number = 1; names_have(&drafting->selected, name_in_query(&added)) ||
                            !suits_placeholder(name_in_query(&added));
         number++)
        added.alias = arena_printf(drafting->arena, "key_%zu", number);
    select_field(drafting, &added);
    *name = name_in_query(&added);
    buffer_printf(&drafting->key, "{%s}", *name);
}

/* The first column of the key that an index begins with, if the tier has no list. */
static const char *split_column_of(const struct drafting *drafting) {
    for (size_t i = 0; i < drafting->key_column_count && drafting->parents_query == NULL; i++) {
        const size_t column = drafting->key_columns[i];
        if (drafting->table->facts[column].leads_index &&
            type_can_be_split(drafting->table->columns.at[column].type))
            return drafting->key_names[i];
    }
    return NULL;
}

static const char *lookup_of(const struct drafting *drafting) {
    struct buffer text = {0};
    for (size_t i = 0; i < drafting->key_column_count; i++)
        buffer_printf(&text, "%s%s = ANY($%zu)", i > 0 ? " AND " : "",
                      drafting->table->facts[drafting->key_columns[i]].sql_name, i + 1);
    return take_text(&text, drafting->arena);
}

static const char *query_of(struct drafting *drafting, const struct row_order *order,
                            bool qualifies) {
    const struct table *table = drafting->table;
    struct buffer query = {0};
    buffer_printf(&query, "SELECT %s\nFROM %s", buffer_text(&drafting->selection), table->sql_name);
    size_t conditions = 0;
    if (drafting->parents_query != NULL) {
        buffer_printf(&query, "\nWHERE %s", lookup_of(drafting));
        conditions++;
    }
    for (size_t i = 0; i < table->columns.count; i++) {
        const struct column_facts *facts = &table->facts[i];
        if (facts->is_nullable && drafting->is_required[i])
            buffer_printf(&query, "%s %s IS NOT NULL", conditions++ > 0 ? " AND" : "\nWHERE",
                          facts->sql_name);
    }
    if (order->count > 0)
        buffer_add(&query, LITERAL("\nORDER BY "));
    row_order_add(&query, order, table, qualifies);
    buffer_free(&drafting->selection);
    return take_text(&query, drafting->arena);
}

/* A parent with no rows gets its empty list only if the tier lists it. */
static const char *parents_query_of(const struct drafting *drafting, const struct value_rule *rule,
                                    const struct live_values *values) {
    if (rule->rows != ROWS_MANY || drafting->key_column_count != 1)
        return NULL;
    for (size_t i = 0; i < values->count; i++)
        if (values->seen[i].datum.kind == DATUM_LIST && values->seen[i].datum.count == 0)
            return drafting->table->facts[drafting->key_columns[0]].parents_query;
    return NULL;
}

/* The youngest key has a little less left than the application gave it: a round figure. */
static double round_ttl(double longest) {
    static const double units[] = {86400, 3600, 1800, 300, 60, 10}, MOST_ADDED = 1.15;
    for (size_t i = 0; i < LENGTH(units); i++)
        if (ceil(longest / units[i]) * units[i] <= longest * MOST_ADDED)
            return ceil(longest / units[i]) * units[i];
    return ceil(longest);
}

static const char *marker_of(const struct live_values *values, struct arena *arena) {
    const struct datum *marker = values->marker;
    struct buffer text = {0};
    if (marker == NULL || !stored_is_bytes(values->seen[0].rule.type))
        return NULL;
    if (marker->kind == DATUM_NULL)
        buffer_add(&text, LITERAL("null"));
    else if (marker->kind == DATUM_TEXT && text_is_valid(marker->text))
        settings_add_scalar(&text, arena_slice(arena, marker->text).data);
    return take_text(&text, arena);
}

static void add_doubts(struct draft *draft, const struct origin *origin, struct arena *arena) {
    const struct settings *settings = &origin->settings;
    struct names *doubts = &draft->doubts;
    *doubts = names_with_room(settings->field_count + 2, arena);
    draft->unexplained = names_with_room(settings->field_count, arena);
    for (size_t i = 0; i < settings->field_count; i++) {
        const struct field_source *field = &settings->fields[i];
        if (field->column != NULL)
            continue;
        draft->unexplained.at[draft->unexplained.count++] = arena_printf(arena, "%s", field->name);
        doubts->at[doubts->count++] = arena_printf(
            arena, "no column of %s gives the field %s%s; compute it in the query", draft->table,
            show_quoted(slice_of(field->name)).text,
            field->namesake != NULL ? ", as the one of that name has other values" : "");
    }
    if (origin->has_other_rows)
        doubts->at[doubts->count++] = arena_printf(
            arena,
            "most keys hold other rows than %s has for them; give the query the application's "
            "condition or limit",
            draft->table);
    if (!origin->order.is_explained)
        doubts->at[doubts->count++] = "no column gives the order of the cached lists; give the "
                                      "query the application's ORDER BY";
}

struct draft draft_from_origin(const struct origin *origin, const struct live_values *values,
                               struct slice glob, struct arena *arena) {
    const struct settings *settings = &origin->settings;
    const struct key_parts *parts = origin->key.parts;
    struct drafting drafting = drafting_for(origin->key.table, settings->field_count, arena);
    const bool takes_null =
        settings->fields[0].name[0] != '\0' || codecs[settings->rule.format].write != NULL;
    bool is_renamed = false; /* then ORDER BY could take a name for that of the result's column */
    for (size_t i = 0; i < settings->field_count; i++) {
        const struct field_source *field = &settings->fields[i];
        is_renamed |= field->alias != NULL || field->cast != NULL;
        if (field->column != NULL && !names_have(&drafting.selected, name_in_query(field)))
            select_field(&drafting, field);
        if (field->column != NULL && !takes_null)
            drafting.is_required[field->column - drafting.table->columns.at] = true;
    }
    /* The settings saw all the samples, so they may give the framework more or less of a key. */
    const struct slice key = values->stored[0].key;
    drafting.prefix_left = settings->key.length - settings->own_key.length;
    add_literal(&drafting, (struct slice){key.data, key.length - values->seen[0].own_key.length});
    const struct names in_value = drafting.selected;
    for (size_t i = 0; i < parts->count; i++) {
        add_literal(&drafting, parts->at[i].before);
        if (origin->key.columns[i] == NO_COLUMN)
            add_literal(&drafting, parts->at[i].values[0]);
        else
            add_placeholder(&drafting, origin->key.columns[i], settings->fields,
                            settings->field_count);
    }
    add_literal(&drafting, parts->end);

    struct value_rule rule = settings->rule;
    const bool has_more = drafting.selected.count > in_value.count;
    rule.columns = has_more && !rule.column && !rule.member ? in_value : (struct names){0};
    drafting.parents_query = parents_query_of(&drafting, &rule, values);
    struct buffer cache = {0}, value = {0};
    settings_add_cache(&cache, &rule.cache);
    settings_add_value(&value, &rule);
    struct draft draft = {.name = drafting.table->name,
                          .key = take_text(&drafting.key, arena),
                          .query = query_of(&drafting, &origin->order, is_renamed),
                          .table = drafting.table->sql_name,
                          .parents_query = drafting.parents_query,
                          .split_by = split_column_of(&drafting),
                          .lookup = lookup_of(&drafting),
                          .glob = glob,
                          .cache = take_text(&cache, arena),
                          .value = take_text(&value, arena),
                          .marker = marker_of(values, arena),
                          .ttl = round_ttl(values->longest_ttl)};
    add_doubts(&draft, origin, arena);
    return draft;
}

static size_t count_stars(const char *match) {
    size_t count = 0;
    for (; *match != '\0'; match++)
        count += *match == '*';
    return count;
}

struct draft draft_from_table(const struct table *table, const char *match, struct arena *arena) {
    const size_t count = table->columns.count;
    struct drafting drafting = drafting_for(table, count, arena);
    struct field_source *fields = arena_allocate(arena, count, sizeof *fields);
    for (size_t i = 0; i < count; i++) {
        fields[i].column = &table->columns.at[i];
        select_field(&drafting, &fields[i]);
    }
    size_t id = table_find_column(table, LITERAL("id"));
    id = id < count ? id : 0;
    const struct unique_key key =
        table->unique_key_count > 0 && table->unique_keys[0].count <= TEMPLATE_MAX_NAMES
            ? table->unique_keys[0]
            : (struct unique_key){&id, 1};
    const bool has_shape =
        match != NULL && strpbrk(match, "?[\\") == NULL && count_stars(match) == key.count;
    struct slice shape = slice_of(has_shape ? match : table->name);
    if (!has_shape)
        add_literal(&drafting, shape);
    for (size_t i = 0; i < key.count; i++) {
        add_literal(&drafting, has_shape ? slice_split(&shape, '*') : LITERAL(":"));
        add_placeholder(&drafting, key.columns[i], fields, count);
    }
    if (has_shape)
        add_literal(&drafting, shape);
    const struct row_order no_order = {.count = 0};
    return (struct draft){.name = table->name,
                          .key = take_text(&drafting.key, arena),
                          .query = query_of(&drafting, &no_order, false),
                          .table = table->sql_name,
                          .split_by = split_column_of(&drafting),
                          .lookup = lookup_of(&drafting)};
}
