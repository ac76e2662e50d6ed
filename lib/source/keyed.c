#include "source/keyed.h"

#include "postgres/scans.h"
#include "source/rows.h"

/* A query tier is asked for each column's values apart, so an index is searched for every
 * combination of them. Small batches keep those few. */
enum { BATCH_OF_PAIRS = 64, BATCH_OF_WIDER_KEYS = 16 };
/* The planner prices ten keys, and a batch may have more. */
enum { LEAST_SAVING_BY_KEY = 4 };

/* Whether rows that differ in the letter case of this column make up one value. */
static bool merges_cases(const struct tier *tier, size_t name) {
    return template_lowers(&tier->key, name) && value_takes_many_rows(&tier->value);
}

/* With no cell added, the query keeps its columns' names. Its rows then show a migration, which
 * saves the two round trips of describing it first. */
static bool keeps_names(const struct source *source) {
    return source->cell_count == source->statement.description.columns.count;
}

static const char *column_sql(struct source *source, size_t name) {
    if (!keeps_names(source))
        return arena_printf(&source->arena, "c%zu", source->key_cells[name]);
    SCOPED(buffer) quoted = {0};
    buffer_add(&quoted, LITERAL("q.\""));
    for (const char *at = source_key_column(source, name)->name; *at != '\0'; at++)
        buffer_add(&quoted, *at == '"' ? LITERAL("\"\"") : (struct slice){at, 1});
    return arena_printf(&source->arena, "%s\"", buffer_text(&quoted));
}

/* The two ways to ask for a batch of keys. */
struct lookup_sql {
    const char *at_once;
    const char *key_by_key; /* NULL unless each part of the key is compared by its own equality */
};

/* An array cannot be an element of the parameter, and json has no equality, so those two are
 * compared as the text that the key is made of. With `hides_keys`, the planner sees no values. */
static bool write_lookups(struct source *source, bool hides_keys, struct lookup_sql *sql,
                          struct error *err) {
    SCOPED(buffer) select = {0}, any = {0}, equal = {0}, arrays = {0}, names = {0};
    struct statement whole = source->statement;
    whole.body = source->sql;
    buffer_add(&select, LITERAL("SELECT * FROM "));
    if (keeps_names(source))
        buffer_printf(&select, "(%s) AS q", whole.body);
    else
        statement_add_as_table(&whole, &select);
    bool is_plain = source->tier->key.name_count > 0;
    for (size_t i = 0; i < source->tier->key.name_count; i++) {
        struct pg_type type;
        if (!pg_describe_type(source->session->pg, source_key_column(source, i)->oid, false, &type,
                              &source->arena, err))
            return false;
        const bool is_text =
            merges_cases(source->tier, i) || type.is_array || strcmp(type.name, "json") == 0;
        const char *cell = column_sql(source, i), *word = i == 0 ? " WHERE " : " AND ",
                   *comma = i == 0 ? "" : ", ";
        const char *array = arena_printf(
            &source->arena, hides_keys ? "COALESCE((SELECT $%zu::%s[]))" : "$%zu::%s[]", i + 1,
            is_text ? "text" : type.name);
        if (merges_cases(source->tier, i))
            buffer_printf(&any, "%slower(concat(%s)) = ANY(ARRAY(SELECT lower(unnest(%s))))", word,
                          cell, array);
        else
            buffer_printf(&any, is_text ? "%sconcat(%s) = ANY(%s)" : "%s%s = ANY(%s)", word, cell,
                          array);
        buffer_printf(&equal, "%s%s = preheat_keys.k%zu", word, cell, i);
        buffer_printf(&arrays, "%s%s", comma, array);
        buffer_printf(&names, "%sk%zu", comma, i);
        is_plain &= !is_text;
    }
    *sql = (struct lookup_sql){
        arena_printf(&source->arena, "%s%s", buffer_text(&select), buffer_text(&any)), NULL};
    if (is_plain)
        sql->key_by_key = arena_printf(&source->arena,
                                       "SELECT q.* FROM (SELECT DISTINCT * FROM unnest(%s)) AS "
                                       "preheat_keys(%s), LATERAL (%s%s OFFSET 0) AS q",
                                       buffer_text(&arrays), buffer_text(&names),
                                       buffer_text(&select), buffer_text(&equal));
    return true;
}

/* PostgreSQL carries one key across a join into a grouped subquery, but not an array of keys. Such
 * a subquery would be worked out whole for each batch. */
static bool is_cheaper_key_by_key(struct source *source, bool *is_cheaper, struct error *err) {
    const char *const nulls[TEMPLATE_MAX_NAMES] = {0};
    struct pg_query query = {.params = nulls, .param_count = source->tier->key.name_count};
    struct lookup_sql sql;
    SCOPED(explanation) at_once = {0}, key_by_key = {0};
    if (!write_lookups(source, true, &sql, err))
        return false;
    query.sql = sql.at_once;
    if (!source_explain(source, query, &at_once, err))
        return false;
    query.sql = sql.key_by_key;
    if (!source_explain(source, query, &key_by_key, err))
        return false;
    *is_cheaper = key_by_key.cost * LEAST_SAVING_BY_KEY < at_once.cost;
    return true;
}

/* A plain condition keeps the order of the query's rows, and PostgreSQL moves it inside the query,
 * to the index, wherever that cannot change the result. */
static bool narrow_query(struct source *source, bool has_small_batches, struct error *err) {
    struct lookup_sql sql;
    bool goes_key_by_key = false;
    if (!write_lookups(source, false, &sql, err) ||
        (has_small_batches && sql.key_by_key != NULL &&
         !is_cheaper_key_by_key(source, &goes_key_by_key, err)))
        return false;
    source->sql = goes_key_by_key ? sql.key_by_key : sql.at_once;
    struct pg_description narrowed = {.arena = &source->arena};
    struct pg_query query = {.mode = PG_DESCRIBE, .sql = source->sql, .description = &narrowed};
    if (!pg_run(source->session->pg, &query, err))
        return source_failure(source, &query, err);
    if (keeps_names(source))
        source->statement.description.sql = source->sql;
    source->statement.description.parameter_types = narrowed.parameter_types;
    source->statement.description.parameter_count = narrowed.parameter_count;
    return true;
}

/* Has PostgreSQL plan the lookup once for many batches, unless that plan would be wrong or slow. */
static bool keep_plan(struct source *source, const struct scans *scans, struct error *err) {
    enum { COST_OF_A_SMALL_TABLE = 100 };
    /* A kept plan would lock every partition, and stop the clock of a query that says 'now'. */
    if (scans->has_parts || scans->unseen_input != NULL)
        return true;
    const struct pg_query query = {
        .sql = scans_hide_parameters(source->sql, source->statement.description.parameter_types,
                                     source->session->pg, &source->arena, err)};
    SCOPED(explanation) plan = {0};
    if (query.sql == NULL || !source_explain(source, query, &plan, err))
        return false;
    /* Where no index takes the keys, it would compare each row with each of them. */
    FOR_EACH (fact, plan.facts, plan.fact_count)
        if (plan.cost > COST_OF_A_SMALL_TABLE && strstr(fact->field, "Filter") != NULL &&
            strstr(fact->text, " ANY (") != NULL && strstr(fact->text, "COALESCE(") != NULL)
            return true;
    source->kept_as = random_entropy();
    return true;
}

static bool bind_keyed(struct source *source, struct tier *tier, bool has_small_batches,
                       struct error *err) {
    if (tier->value.command.count > 0)
        source->command = value_command_create(source->session->plan, tier);
    if (!tier_has_list(tier) && tier->key.name_count > 1)
        tier->write.batch = MIN(tier->write.batch,
                                tier->key.name_count == 2 ? BATCH_OF_PAIRS : BATCH_OF_WIDER_KEYS);
    SCOPED(scans) scans = {.query = &source->statement.description};
    return row_item_bind(source, err) &&
           (!has_small_batches || scans_find(&scans, source->session->pg, &source->arena, err)) &&
           (tier_has_list(tier) || narrow_query(source, has_small_batches, err)) &&
           (!has_small_batches || keep_plan(source, &scans, err));
}

bool keyed_sources_open(struct sources *keyed, const struct sources *sources,
                        const struct keyed_use *use, struct error *err) {
    const size_t count = sources->count;
    *keyed = (struct sources){.at = allocate(count, sizeof *keyed->at), .count = count};
    struct key_form *forms = allocate(count, sizeof *forms);
    for (size_t i = 0; i < count; i++)
        forms[i] = *sources->at[i].form;
    clashes_open(&keyed->clashes, forms, count);
    for (size_t i = 0; i < count; i++) {
        struct source *source = &keyed->at[i];
        *source = (struct source){sources->at[i].session, .kind = &list_source, .form = &forms[i],
                                  .clashes = &keyed->clashes, .is_counted = true};
        struct tier *tier = arena_allocate(&source->arena, 1, sizeof *tier);
        *tier = *sources->at[i].tier;
        if (use != NULL)
            use->adapt(tier);
        source->tier = tier;
        if (source->tier->can.has_rows &&
            !bind_keyed(source, tier, use != NULL && use->has_small_batches, err))
            return false;
    }
    return true;
}

bool keyed_is_selective(struct source *keyed, const struct item *entry, bool *is_selective,
                        struct error *err) {
    enum { LEAST_SAVING = 20 };
    SCOPED(arrays) arrays = {.count = keyed->tier->key.name_count};
    const char *params[TEMPLATE_MAX_NAMES];
    arrays_add(&arrays, entry->parts);
    arrays_close(&arrays, params);
    SCOPED(explanation) one = {0}, all = {0};
    const bool ok =
        source_explain(
            keyed,
            (struct pg_query){.sql = keyed->sql, .params = params, .param_count = arrays.count},
            &one, err) &&
        source_explain(keyed, (struct pg_query){.sql = keyed->statement.body}, &all, err);
    *is_selective = one.cost * LEAST_SAVING < all.cost;
    return ok;
}

bool keyed_ask(const struct source *source, const struct page *entries, size_t from, size_t to,
               struct pg_query query, bool *is_refused, struct error *err) {
    SCOPED(arrays) arrays = {.count = source->tier->key.name_count};
    const char *params[2 * TEMPLATE_MAX_NAMES];
    for (size_t i = from; i < to; i++)
        arrays_add(&arrays, page_item(entries, i).parts);
    arrays_close(&arrays, params);
    memcpy(params + arrays.count, params, arrays.count * sizeof *params);
    query.params = params;
    const bool ok = pg_run(source->session->pg, &query, err);
    *is_refused = !ok && error_is_about_query(err, &query) &&
                  slice_is_among((struct slice){query.sqlstate, 2}, "22 23");
    return ok || (!*is_refused && source_failure(source, &query, err));
}

bool keyed_can_hold(const struct source *keyed, const struct slice *cells) {
    SCOPED(buffer) spelled = {0};
    struct error ignored;
    bool can_hold = true;
    for (size_t i = 0; can_hold && i < keyed->tier->key.name_count; i++) {
        const enum column_type type = source_key_column(keyed, i)->type;
        can_hold = !(type_is_integer(type) || type == TYPE_UUID) ||
                   respell(type, cells[i], &spelled, &ignored);
    }
    return can_hold;
}

bool keyed_add(struct source *keyed, const struct item *entry, struct error *err) {
    keyed->total++;
    keyed->count += shard_owns(keyed->session->options->shard, entry->key);
    return item_store(&keyed->items, entry, err);
}

void keyed_sources_clear(struct sources *keyed) {
    for (size_t i = 0; i < keyed->count; i++)
        source_forget_items(&keyed->at[i]);
    key_set_free(&keyed->clashes.names);
    key_set_free(&keyed->clashes.lowered);
}
