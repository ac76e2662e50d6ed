#include "follow/links.h"

#include "postgres/query_reads.h"

/* A tier or a Bloom filter, while its links are found. */
struct target {
    struct watch_links *links;
    struct session *session;
    size_t number;
    const char *owner;
    const struct watch_rules *rules;
    bool is_filter;
    struct statement statement;
    const char *const *names; /* the placeholders, or the filter's column */
    size_t name_count;
    struct column_origin origins[TEMPLATE_MAX_NAMES];
    struct place place; /* of what is being looked at */
};

static bool check_kind(const struct table_facts *table, struct error *err) {
    if (table->kind == 'r' || table->kind == 'p')
        return true;
    error_set(err, ERROR_PLAN, "%s is %s, so PostgreSQL sends no changes for it", table->name.sql,
              table->kind == 'v'   ? "a view"
              : table->kind == 'm' ? "a materialized view"
              : table->kind == 'f' ? "a foreign table"
                                   : "no table");
    return failure_hint(err, "list the ordinary tables behind it under watch, or keep these keys "
                             "true with refresh --changed --every");
}

static struct watch_link *add_link(const struct target *target, const struct table_facts *table) {
    struct watch_links *links = target->links;
    APPEND(links->at, links->count, links->capacity,
           (struct watch_link){target->number, target->owner, table->name,
                               .needs_old_rows = !target->is_filter});
    return &links->at[links->count - 1];
}

static bool add_column(struct watch_link *link, const struct table_facts *table, const char *name,
                       struct error *err) {
    const struct table_column *column = table_facts_column(table, name);
    if (column == NULL)
        return failure(err, ERROR_PLAN, "%s has no column %s", table->name.sql,
                       show_quoted(slice_of(name)).text);
    if (column->is_generated) {
        error_set(err, ERROR_PLAN, "PostgreSQL does not send the generated column %s of %s",
                  show_quoted(slice_of(name)).text, table->name.sql);
        return failure_hint(err, "make the key of ordinary columns, or give watch a query");
    }
    link->columns[link->column_count++] = column->name;
    return true;
}

/* The column of `table` that holds a placeholder if watch names none: the one that the query takes
 * it from, or else one of the same name. Another table's `id` is seldom the same id, so that name
 * is not matched. */
static const char *usual_column(const struct target *target, size_t index,
                                const struct table_facts *table) {
    const struct column_origin *origin = &target->origins[index];
    const char *name = target->names[index];
    if (origin->column != NULL && origin->table.oid == table->oid)
        return origin->column;
    if (origin->column != NULL && origin->table.kind != 'm' && strcmp(name, "id") == 0)
        return NULL;
    return table_facts_column(table, name) != NULL ? name : NULL;
}

static bool link_by_columns(const struct target *target, const struct table_facts *table,
                            const struct plan_node *columns, struct error *err) {
    struct watch_link *link = add_link(target, table);
    for (size_t i = 0; i < target->name_count; i++) {
        const struct plan_node *given = node_get(columns, target->names[i]);
        const char *name = given != NULL ? given->text : usual_column(target, i, table);
        if (name == NULL) {
            error_set(err, ERROR_PLAN, "watch does not say which column of %s holds {%s}",
                      table->name.sql, target->names[i]);
            return failure_hint(err, "write {table: %s, columns: {%s: COLUMN}}, or give a query",
                                table->name.name, target->names[i]);
        }
        if (!add_column(link, table, name, err))
            return false;
    }
    if (target->is_filter && columns != NULL &&
        (columns->count != 2 || node_get(columns, target->names[0]) == NULL))
        return failure(err, ERROR_PLAN, "watch.columns takes only the query's column, %s",
                       target->names[0]);
    return true;
}

static bool add_primary_key(struct watch_link *link, const struct table_facts *table,
                            struct error *err) {
    const char *key[TEMPLATE_MAX_NAMES] = {0};
    size_t count = 0;
    for (size_t i = 0; i < table->column_count; i++) {
        const int position = table->columns[i].key_position;
        count += position > 0;
        if (position > 0 && position <= TEMPLATE_MAX_NAMES)
            key[position - 1] = table->columns[i].name;
    }
    if (count == 0 || count > TEMPLATE_MAX_NAMES) {
        error_set(err, ERROR_PLAN, "watch.query needs a primary key of 1 to %d columns on %s",
                  TEMPLATE_MAX_NAMES, table->name.sql);
        return failure_hint(err, "add one, or write columns in place of query");
    }
    for (size_t i = 0; i < count; i++)
        if (!add_column(link, table, key[i], err))
            return false;
    return true;
}

static bool link_by_query(struct target *target, const struct table_facts *table,
                          const struct sql_text *sql, struct error *err) {
    struct watch_link *link = add_link(target, table);
    if (!add_primary_key(link, table, err) ||
        !statement_prepare(&link->query, target->session, sql, &target->links->arena,
                           &target->place, err))
        return false;
    const struct pg_description *description = &link->query.description;
    if (description->parameter_count != link->column_count) {
        error_set(err, ERROR_PLAN, "watch.query takes %s, but the primary key of %s has %s",
                  show_counted(description->parameter_count, "parameter").text, table->name.sql,
                  show_counted(link->column_count, "column").text);
        return failure_hint(err, "it gets one array for each column, in the primary key's order");
    }
    for (size_t i = 0; i < link->column_count; i++) {
        struct pg_type type;
        if (!pg_describe_type(target->session->pg, description->parameter_types[i], false, &type,
                              &target->links->arena, err))
            return false;
        if (!type.is_array) {
            error_set(err, ERROR_PLAN, "watch.query takes one value as $%zu, but gets an array",
                      i + 1);
            return failure_hint(err, "write = ANY($%zu)", i + 1);
        }
    }
    link->key_cell_count = target->name_count;
    if (target->name_count == 1 && description->columns.count == 1)
        return true;
    for (size_t i = 0; i < target->name_count; i++)
        if (!columns_find(&description->columns, target->names[i],
                          show("watch.query must give {%s}", target->names[i]).text,
                          &link->key_cells[i], err))
            return false;
    return true;
}

static bool link_rule(struct target *target, const struct watch_rule *rule, struct error *err) {
    struct table_facts table;
    target->place = rule->place;
    if (!table_facts_load(target->session->pg, rule->table, 0, &table, &target->links->arena, err))
        return failure_in(err, "watch: %s", show_quoted(slice_of(rule->table)).text);
    if (table.oid == 0) {
        error_set(err, ERROR_PLAN, "watch: there is no table %s",
                  show_quoted(slice_of(rule->table)).text);
        return failure_hint(err, "spell it as in SQL, such as shop.products or '\"Products\"'");
    }
    return check_kind(&table, err) &&
           (rule->query.text != NULL ? link_by_query(target, &table, &rule->query, err)
                                     : link_by_columns(target, &table, rule->columns, err));
}

static bool link_origin(const struct target *target, struct error *err) {
    const struct table_facts *table = &target->origins[0].table;
    for (size_t i = 0; i < target->name_count; i++) {
        const struct column_origin *origin = &target->origins[i];
        if (origin->column == NULL)
            error_set(err, ERROR_PLAN, "{%s} is not plainly a table's column, so watch is needed",
                      target->names[i]);
        else if (origin->table.oid != table->oid)
            error_set(err, ERROR_PLAN, "{%s} comes from %s and {%s} from %s, so watch is needed",
                      target->names[0], table->name.sql, target->names[i], origin->table.name.sql);
        else
            continue;
        return failure_hint(err, "add watch: [{table: TABLE, columns: {%s: COLUMN}}]",
                            target->names[i]);
    }
    return check_kind(table, err) && link_by_columns(target, table, NULL, err);
}

static bool link_target(struct target *target, const struct sql_text *sql, struct error *err) {
    struct arena *arena = &target->links->arena;
    if (!statement_prepare(&target->statement, target->session, sql, arena, &target->place, err))
        return false;
    const struct columns *columns = &target->statement.description.columns;
    if (target->is_filter)
        target->names = &columns->at[0].name;
    for (size_t i = 0, cell; i < target->name_count; i++)
        if (!columns_find(columns, target->names[i],
                          show("the key uses {%s}", target->names[i]).text, &cell, err) ||
            !column_origin_find(target->session->pg, target->statement.description.origins[cell],
                                &target->origins[i], arena, err))
            return false;
    for (size_t i = 0; i < target->rules->count; i++)
        if (!link_rule(target, &target->rules->at[i], err))
            return false;
    return target->rules->count > 0 || target->name_count == 0 || link_origin(target, err);
}

/* A key with no placeholder is made of all that its query reads. */
static bool link_all(const struct target *target, const struct query_reads *reads,
                     struct error *err) {
    if (reads->table_count == 0)
        session_warn(target->session,
                     "%s: its query shows no table, so no change rewrites its key; if it reads "
                     "tables through a function, list them under watch",
                     target->owner);
    for (size_t i = 0; i < reads->table_count; i++) {
        struct table_facts table;
        if (!table_facts_load(target->session->pg, NULL, reads->tables[i].oid, &table,
                              &target->links->arena, err) ||
            !check_kind(&table, err))
            return false;
        add_link(target, &table);
    }
    return true;
}

static bool link_tier(struct target *target, const struct tier *tier, struct error *err) {
    struct watch_links *links = target->links;
    const size_t first = links->count;
    if (!link_target(target, &tier->query, err))
        return false;
    target->place = tier->query.place;
    struct table_name *watched =
        arena_allocate(&links->arena, links->count - first, sizeof *watched);
    for (size_t i = first; i < links->count; i++)
        watched[i - first] = links->at[i].table;
    struct query_reads reads = {target->statement.body, &target->statement.description, &tier->key,
                                watched, .watched_count = links->count - first};
    if (!query_reads_find(&reads, target->session->pg, &links->arena, err))
        return false;
    if (links->count == first)
        return link_all(target, &reads, err);
    for (size_t i = 0; i < reads.table_count; i++)
        if (!reads.tables[i].is_watched)
            session_warn(target->session,
                         "%s reads %s, which it does not watch, so a change there leaves keys "
                         "stale until they are due; add the table to the tier's watch",
                         target->owner, reads.tables[i].name);
    if (target->name_count > 0 && (reads.has_limit || reads.has_window))
        session_warn(target->session,
                     "%s: with its query's %s, one row's change can affect other keys, and follow "
                     "updates only that row's own key",
                     target->owner, reads.has_limit ? "LIMIT" : "window function");
    return true;
}

static bool target_failure(const struct target *target, struct error *err) {
    if (!pg_has_refused(err))
        return false;
    error_prefix(err, "%s", target->owner);
    return failure_at(err, target->place);
}

bool links_find(struct watch_links *links, struct session *session, struct error *err) {
    const struct plan *plan = session->plan;
    const struct options *options = session->options;
    *links = (struct watch_links){0};
    for (size_t i = 0; i < plan->tiers.count; i++) {
        const struct tier *tier = &plan->tiers.at[i];
        if (tier->query.text == NULL || !names_select(&options->tiers, tier->name))
            continue;
        struct target target = {
            .links = links,
            .session = session,
            .number = i,
            .owner = arena_printf(&links->arena, "tier %s", show_quoted(slice_of(tier->name)).text),
            .rules = &tier->watch,
            .names = tier->key.names,
            .name_count = tier->key.name_count};
        if (!link_tier(&target, tier, err))
            return target_failure(&target, err);
    }
    for (size_t i = 0; i < plan->blooms.count && options->tiers.count == 0; i++) {
        const struct bloom *bloom = &plan->blooms.at[i];
        const struct slice key = slice_of(bloom->key);
        struct target target = {.links = links,
                                .session = session,
                                .number = plan->tiers.count + i,
                                .owner =
                                    arena_printf(&links->arena, "filter %s", show_quoted(key).text),
                                .rules = &bloom->watch,
                                .is_filter = true,
                                .name_count = 1};
        if (shard_owns(options->shard, key) && !link_target(&target, &bloom->query, err))
            return target_failure(&target, err);
    }
    return true;
}

void links_free(struct watch_links *links) {
    free(links->at);
    arena_free(&links->arena);
}
