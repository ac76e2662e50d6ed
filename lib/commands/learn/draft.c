#include "commands/learn/draft.h"

#include "key/purpose.h"

struct drafting {
    struct draft draft;
    struct arena *arena;
    bool *is_required; /* for each column: a NULL in it would make a bad row */
    struct buffer key;
    struct names selections, selected; /* the query's columns, as SQL and by name */
    size_t prefix_left;                /* bytes at the start of the key that are the framework's */
};

static struct drafting drafting_for(const struct readable_table *table, struct arena *arena) {
    return (struct drafting){{.name = table->name, .table = table, .order = ""},
                             arena,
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
    names_add(&drafting->selections, settings_selection(field, drafting->arena), drafting->arena);
    names_add(&drafting->selected, name_in_query(field), drafting->arena);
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
    draft->key_columns[draft->key_column_count++] =
        (struct key_column){added.column, &draft->table->facts[index], name};
    buffer_printf(&drafting->key, "{%s}", name);
}

static struct draft finish(struct drafting *drafting) {
    struct draft draft = drafting->draft;
    const struct readable_table *table = draft.table;
    struct arena *arena = drafting->arena;
    struct names key_sql = {0};
    FOR_EACH (key, draft.key_columns, draft.key_column_count) {
        names_add(&key_sql, key->facts->sql_name, arena);
        if (draft.split_by == NULL && key->facts->leads_index &&
            type_can_be_split(key->column->type))
            draft.split_by = key->name;
    }
    draft.key_sql = names_joined(&key_sql, ", ", arena);
    draft.key = buffer_move(&drafting->key, arena).data;
    draft.selection = names_joined(&drafting->selections, ", ", arena);
    for (size_t i = 0; i < table->columns.count; i++)
        if (table->facts[i].is_nullable && drafting->is_required[i])
            names_printf(&draft.conditions, arena, "%s IS NOT NULL", table->facts[i].sql_name);
    return draft;
}

const char *draft_source(const struct draft *draft, bool looks_up, const struct names *conditions,
                         struct arena *arena) {
    struct names tests = {0}, arrays = {0};
    FOR_EACH (key, draft->key_columns, draft->key_column_count)
        names_printf(&arrays, arena, "$%zu::%s[]", arrays.count + 1, key->facts->sql_type);
    if (looks_up && arrays.count == 1)
        names_printf(&tests, arena, "%s = ANY($1)", draft->key_sql);
    else if (looks_up && arrays.count > 1)
        names_printf(&tests, arena, "(%s) IN (SELECT * FROM unnest(%s))", draft->key_sql,
                     names_joined(&arrays, ", ", arena));
    FOR_EACH (condition, conditions->at, conditions->count)
        names_add(&tests, *condition, arena);
    return arena_printf(arena, "\nFROM %s%s%s", draft->table->sql_name,
                        tests.count > 0 ? "\nWHERE " : "", names_joined(&tests, "\n  AND ", arena));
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
    struct value_form form = {values->seen[0].rule.type,
                              .is_list = value_takes_many_rows(&settings->rule)};
    for (size_t i = 0; i < (has_names ? settings->field_count : 1); i++) {
        const struct column *column = settings->fields[i].column;
        const char *field = arena_printf(arena, "%s", settings->fields[i].name);
        names_add(&form.fields, has_names ? field : NULL, arena);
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
    if (!values->has_marker || !stored_is_bytes(values->seen[0].rule.type))
        return NULL;
    if (marker->kind == DATUM_TEXT && text_is_valid(marker->text))
        return yaml_scalar(arena_slice(arena, marker->text).data, arena);
    return marker->kind == DATUM_NULL ? "null" : NULL;
}

static void note_what_to_mend(struct draft *draft, const struct value_origin *origin,
                              struct arena *arena) {
    FOR_EACH (field, origin->settings.fields, origin->settings.field_count) {
        if (field->column != NULL)
            continue;
        const char *sentence = arena_printf(
            arena, "no column of %s gives the field %s%s; compute it in the query",
            draft->table->sql_name, in_quotes(field->name).text,
            field->namesake != NULL ? ", as the one of that name has other values" : "");
        names_printf(&draft->unexplained, arena, "%s", field->name);
        names_add(&draft->to_mend, sentence, arena);
    }
    if (!origin->order.is_explained)
        names_add(&draft->to_mend,
                  "no column gives the order of the cached lists; give the query the application's "
                  "ORDER BY",
                  arena);
}

struct draft draft_from_origin(const struct value_origin *origin, const struct live_values *values,
                               struct arena *arena) {
    const struct settings *settings = &origin->settings;
    const struct key_parts *parts = origin->key.parts;
    struct drafting drafting = drafting_for(origin->key.table, arena);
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
    draft.cache = settings_cache_text(&rule.cache, arena);
    draft.value = settings_value_text(&rule, arena);
    draft.order = row_order_text(&origin->order, draft.table, is_renamed, arena);
    /* A parent with no rows gets its empty list only if the tier lists it. */
    FOR_EACH (seen, values->seen, values->count)
        if (rule.rows == ROWS_MANY && draft.key_column_count == 1 &&
            datum_first_row(&seen->datum) == NULL)
            draft.parents_query = draft.key_columns[0].facts->parents_query;
    draft.marker = marker_of(values, arena);
    draft.form = form_of(origin, values, arena);
    draft.secret = secret_of(origin, values, draft.key, arena);

    const struct slice prefix = {settings->key.data,
                                 settings->key.length - settings->own_key.length};
    if (!template_parse(&draft.whole_key, draft.key, arena, &(struct error){0}))
        draft.whole_key = (struct template){0};
    else if (prefix.length > 0)
        template_add_prefix(&draft.whole_key, prefix, arena);
    note_what_to_mend(&draft, origin, arena);
    return draft;
}

struct draft draft_from_table(const struct readable_table *table, const char *match,
                              struct arena *arena) {
    const size_t count = table->columns.count;
    struct drafting drafting = drafting_for(table, arena);
    struct field_source *fields = arena_allocate(arena, count, sizeof *fields);
    for (size_t i = 0; i < count; i++) {
        fields[i].column = holds_secrets(&table->columns.at[i]) ? NULL : &table->columns.at[i];
        if (fields[i].column != NULL)
            select_field(&drafting, &fields[i]);
        else
            names_add(&drafting.draft.secret_columns, table->columns.at[i].name, arena);
    }
    size_t id = table_find_column(table, LITERAL("id"));
    id = id < count ? id : 0;
    const struct unique_key key =
        table->unique_key_count > 0 && table->unique_keys[0].count <= TEMPLATE_MAX_NAMES
            ? table->unique_keys[0]
            : (struct unique_key){&id, 1};
    const bool has_shape = match != NULL && strpbrk(match, "?[\\") == NULL &&
                           slice_count(slice_of(match), '*') == key.count;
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
