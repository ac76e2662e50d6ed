#include "commands/learn/draft.h"

#include "key/purpose.h"

struct drafting {
    struct draft draft;
    struct arena *arena;
    struct buffer key, selection;
    struct names selected; /* the names of the query's columns */
    bool *is_required;     /* for each column: a NULL in it would make a bad row */
    size_t prefix_left;    /* bytes at the start of the key that are the framework's */
};

static const char *take_text(struct buffer *buffer, struct arena *arena) {
    const char *text = buffer->length > 0 ? arena_slice(arena, buffer_slice(buffer)).data : NULL;
    buffer_free(buffer);
    return text;
}

static struct drafting drafting_for(const struct readable_table *table, size_t field_count,
                                    struct arena *arena) {
    return (struct drafting){{.name = table->name, .table = table},
                             arena,
                             .selected = names_with_room(field_count + KEY_MOST_PARTS, arena),
                             .is_required =
                                 arena_allocate(arena, table->columns.count, sizeof(bool))};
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
    struct draft *draft = &drafting->draft;
    struct field_source added = {.column = &draft->table->columns.at[index]};
    const char *name = NULL;
    FOR_EACH (field, fields, field_count)
        if (name == NULL && field->column == added.column && field->cast == NULL &&
            suits_placeholder(name_in_query(field)))
            name = name_in_query(field);
    if (name == NULL) {
        for (size_t number = 1; names_have(&drafting->selected, name_in_query(&added)) ||
                                !suits_placeholder(name_in_query(&added));
             number++)
            added.alias = arena_printf(drafting->arena, "key_%zu", number);
        select_field(drafting, &added);
        name = name_in_query(&added);
    }
    drafting->is_required[index] = true;
    draft->key_names[draft->key_column_count] = name;
    draft->key_columns[draft->key_column_count++] = index;
    buffer_printf(&drafting->key, "{%s}", name);
}

/* The first column of the key that an index begins with. */
static const char *split_column_of(const struct draft *draft) {
    for (size_t i = 0; i < draft->key_column_count; i++) {
        const size_t column = draft->key_columns[i];
        if (draft->table->facts[column].leads_index &&
            type_can_be_split(draft->table->columns.at[column].type))
            return draft->key_names[i];
    }
    return NULL;
}

static struct draft finish(struct drafting *drafting) {
    struct draft draft = drafting->draft;
    const struct readable_table *table = draft.table;
    draft.key = buffer_move(&drafting->key, drafting->arena).data;
    draft.selection = take_text(&drafting->selection, drafting->arena);
    draft.split_by = split_column_of(&draft);
    draft.conditions = names_with_room(table->columns.count, drafting->arena);
    for (size_t i = 0; i < table->columns.count; i++)
        if (table->facts[i].is_nullable && drafting->is_required[i])
            draft.conditions.at[draft.conditions.count++] =
                arena_printf(drafting->arena, "%s IS NOT NULL", table->facts[i].sql_name);
    return draft;
}

void draft_add_key_columns(struct buffer *sql, const struct draft *draft) {
    for (size_t i = 0; i < draft->key_column_count; i++)
        buffer_printf(sql, "%s%s", i > 0 ? ", " : "",
                      draft->table->facts[draft->key_columns[i]].sql_name);
}

static void add_lookup(struct buffer *sql, const struct draft *draft) {
    const struct column_facts *facts = draft->table->facts;
    if (draft->key_column_count == 1) {
        buffer_printf(sql, "%s = ANY($1)", facts[draft->key_columns[0]].sql_name);
        return;
    }
    buffer_add_char(sql, '(');
    draft_add_key_columns(sql, draft);
    for (size_t i = 0; i < draft->key_column_count; i++)
        buffer_printf(sql, "%s$%zu::%s[]", i > 0 ? ", " : ") IN (SELECT * FROM unnest(", i + 1,
                      facts[draft->key_columns[i]].sql_type);
    buffer_add(sql, LITERAL("))"));
}

void draft_add_source(struct buffer *sql, const struct draft *draft, bool looks_up,
                      const struct names *conditions) {
    buffer_printf(sql, "\nFROM %s", draft->table->sql_name);
    looks_up &= draft->key_column_count > 0;
    if (looks_up) {
        buffer_add(sql, LITERAL("\nWHERE "));
        add_lookup(sql, draft);
    }
    for (size_t i = 0; i < conditions->count; i++)
        buffer_printf(sql, "\n%s %s", looks_up || i > 0 ? "  AND" : "WHERE", conditions->at[i]);
}

/* A parent with no rows gets its empty list only if the tier lists it. */
static const char *parents_query_of(const struct draft *draft, const struct value_rule *rule,
                                    const struct live_values *values) {
    if (rule->rows != ROWS_MANY || draft->key_column_count != 1)
        return NULL;
    for (size_t i = 0; i < values->count; i++)
        if (values->seen[i].datum.kind == DATUM_LIST && values->seen[i].datum.count == 0)
            return draft->table->facts[draft->key_columns[0]].parents_query;
    return NULL;
}

static bool is_unique(const struct readable_table *table, size_t column) {
    FOR_EACH (unique_key, table->unique_keys, table->unique_key_count)
        if (unique_key->count == 1 && unique_key->columns[0] == column)
            return true;
    return false;
}

/* A row is known by a unique column if the list has one, and else by all the fields that every
 * format spells as PostgreSQL does. */
static struct value_form form_of(const struct value_origin *origin,
                                 const struct live_values *values, struct arena *arena) {
    const struct settings *settings = &origin->settings;
    const struct readable_table *table = origin->key.table;
    const bool has_names = settings->fields[0].name[0] != '\0';
    struct value_form form = {values->seen[0].rule.type, value_takes_many_rows(&settings->rule),
                              .fields = names_with_room(settings->field_count, arena)};
    for (size_t i = 0; i < (has_names ? settings->field_count : 1); i++) {
        const struct column *column = settings->fields[i].column;
        const char *field = arena_printf(arena, "%s", settings->fields[i].name);
        if (has_names)
            form.fields.at[form.fields.count++] = field;
        if (!form.is_list || form.has_unique_identity || column == NULL ||
            !(type_is_integer(column->type) || column->type == TYPE_TEXT ||
              column->type == TYPE_UUID))
            continue;
        const size_t index = (size_t)(column - table->columns.at);
        form.has_unique_identity = is_unique(table, index);
        if (form.has_unique_identity)
            form.identity_count = 0;
        if (form.identity_count < MOST_IDENTITY_FIELDS) {
            form.identity[form.identity_count].field = field;
            form.identity[form.identity_count++].column = index;
        }
    }
    return form;
}

/* A flag or a time, such as email_verified or token_expires_at, gives nothing away. */
static bool holds_secrets(const struct column *column) {
    return name_is_secret(column->name) &&
           (column->type == TYPE_TEXT || column->type == TYPE_PLAIN || column->type == TYPE_UUID ||
            column->type == TYPE_BYTES || column->type == TYPE_JSON || column->type == TYPE_OTHER);
}

static bool has_secret(const struct datum *datum) {
    for (size_t i = 0; datum->kind >= DATUM_LIST && i < datum->count; i++)
        if (has_secret(&datum->items[i]))
            return true;
    return (datum->kind == DATUM_TEXT || datum->kind == DATUM_BYTES) && text_is_secret(datum->text);
}

static const char *secret_of(const struct value_origin *origin, const struct live_values *values,
                             const char *key, struct arena *arena) {
    const struct column *columns = origin->key.table->columns.at;
    if (key_purpose(slice_of(key)) == PURPOSE_SECRET)
        return "the keys are named like sessions or tokens";
    for (size_t i = 0; i < origin->key.parts->count; i++) {
        if (origin->key.columns[i] == NO_COLUMN)
            continue;
        const struct column *column = &columns[origin->key.columns[i]];
        bool is_secret = holds_secrets(column);
        for (size_t j = 0; j < values->count; j++)
            is_secret |= text_has_email(origin->key.parts->at[i].values[j]) ||
                         (text_has_token(origin->key.parts->at[i].values[j]) &&
                          !text_has_word(slice_of(column->name), "id slug sku"));
        if (is_secret)
            return arena_printf(arena, "the column %s in the keys looks secret", column->name);
    }
    for (size_t i = 0; i < origin->settings.field_count; i++) {
        const struct column *column = origin->settings.fields[i].column;
        if (column != NULL && holds_secrets(column))
            return arena_printf(arena, "the column %s in the values looks secret", column->name);
    }
    for (size_t i = 0; i < values->count; i++)
        if (has_secret(&values->seen[i].datum))
            return "the values hold e-mail addresses, tokens or password hashes";
    return NULL;
}

static const char *marker_of(const struct live_values *values, struct arena *arena) {
    const struct datum *marker = &values->marker;
    struct buffer text = {0};
    if (!values->has_marker || !stored_is_bytes(values->seen[0].rule.type))
        return NULL;
    if (marker->kind == DATUM_NULL)
        buffer_add(&text, LITERAL("null"));
    else if (marker->kind == DATUM_TEXT && text_is_valid(marker->text))
        settings_add_scalar(&text, arena_slice(arena, marker->text).data);
    return take_text(&text, arena);
}

static void note_what_to_mend(struct draft *draft, const struct value_origin *origin,
                              struct arena *arena) {
    const struct settings *settings = &origin->settings;
    struct names *to_mend = &draft->to_mend;
    *to_mend = names_with_room(settings->field_count + 2, arena);
    draft->unexplained = names_with_room(settings->field_count, arena);
    FOR_EACH (field, settings->fields, settings->field_count) {
        if (field->column != NULL)
            continue;
        draft->unexplained.at[draft->unexplained.count++] = arena_printf(arena, "%s", field->name);
        to_mend->at[to_mend->count++] = arena_printf(
            arena, "no column of %s gives the field %s%s; compute it in the query",
            draft->table->sql_name, show_quoted(slice_of(field->name)).text,
            field->namesake != NULL ? ", as the one of that name has other values" : "");
    }
    if (!origin->order.is_explained)
        to_mend->at[to_mend->count++] = "no column gives the order of the cached lists; give the "
                                        "query the application's ORDER BY";
}

struct draft draft_from_origin(const struct value_origin *origin, const struct live_values *values,
                               struct arena *arena) {
    const struct settings *settings = &origin->settings;
    const struct key_parts *parts = origin->key.parts;
    struct drafting drafting = drafting_for(origin->key.table, settings->field_count, arena);
    const bool takes_null =
        settings->fields[0].name[0] != '\0' || codecs[settings->rule.format].write != NULL;
    bool is_renamed = false; /* then ORDER BY could take a name for that of the result's column */
    FOR_EACH (field, settings->fields, settings->field_count) {
        is_renamed |= field->alias != NULL || field->cast != NULL;
        if (field->column != NULL && !names_have(&drafting.selected, name_in_query(field)))
            select_field(&drafting, field);
        if (field->column != NULL && !takes_null)
            drafting.is_required[field->column - origin->key.table->columns.at] = true;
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
    struct draft draft = finish(&drafting);
    struct buffer text = {0};
    settings_add_cache(&text, &rule.cache);
    draft.cache = take_text(&text, arena);
    settings_add_value(&text, &rule);
    draft.value = take_text(&text, arena);
    row_order_add(&text, &origin->order, draft.table, is_renamed);
    draft.order = take_text(&text, arena);
    draft.parents_query = parents_query_of(&draft, &rule, values);
    draft.marker = marker_of(values, arena);
    draft.form = form_of(origin, values, arena);
    draft.secret = secret_of(origin, values, draft.key, arena);
    struct error fault;
    const struct slice prefix = {settings->key.data,
                                 settings->key.length - settings->own_key.length};
    if (!template_parse(&draft.whole_key, draft.key, arena, &fault))
        draft.whole_key = (struct template){0};
    else if (prefix.length > 0)
        template_add_prefix(&draft.whole_key, prefix, arena);
    note_what_to_mend(&draft, origin, arena);
    return draft;
}

static size_t count_stars(const char *match) {
    size_t count = 0;
    for (; *match != '\0'; match++)
        count += *match == '*';
    return count;
}

struct draft draft_from_table(const struct readable_table *table, const char *match,
                              struct arena *arena) {
    const size_t count = table->columns.count;
    struct drafting drafting = drafting_for(table, count, arena);
    struct field_source *fields = arena_allocate(arena, count, sizeof *fields);
    struct names *secrets = &drafting.draft.secret_columns;
    *secrets = names_with_room(count, arena);
    for (size_t i = 0; i < count; i++) {
        if (holds_secrets(&table->columns.at[i])) {
            secrets->at[secrets->count++] = table->columns.at[i].name;
            continue;
        }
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
    return finish(&drafting);
}
