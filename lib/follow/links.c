#include "follow/links.h"

#include "compare/settings.h"
#include "follow/trace.h"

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
    size_t cells[TEMPLATE_MAX_NAMES];
    struct trace trace;
    size_t first_link, first_traced; /* those between them come from its watch */
    struct place place;              /* of what is being looked at */
};

static bool check_kind(const struct table_facts *table, struct error *err) {
    if (table->kind == 'r' || table->kind == 'p')
        return true;
    error_set(err, ERROR_PLAN, "%s is %s, so PostgreSQL sends no changes for it", table->name.sql,
              table->kind == 'v'   ? "a view"
              : table->kind == 'm' ? "a materialized view"
              : table->kind == 'f' ? "a foreign table"
                                   : "no table");
    return failure_hint(err, "list the ordinary tables behind it under watch, or leave it out");
}

/* An entry of watch. With no `columns`, it has a gap for each. */
static const char *as_watch(const struct target *target, const char *table,
                            const char *const *columns) {
    struct arena *arena = &target->links->arena;
    const char *text = "";
    for (size_t i = 0; i < target->name_count; i++)
        text = arena_printf(arena, "%s%s%s: %s", text, i > 0 ? ", " : "",
                            yaml_scalar(target->names[i], arena),
                            columns != NULL ? yaml_scalar(columns[i], arena) : "COLUMN");
    return target->name_count == 0
               ? yaml_scalar(table, arena)
               : arena_printf(arena, "{table: %s, columns: {%s}}", yaml_scalar(table, arena), text);
}

static struct watch_link *add_link(const struct target *target, const struct table_facts *table) {
    struct watch_links *links = target->links;
    struct buffer cause = {0};
    buffer_printf(&cause, "%s%c[%s]%c", table->name.sql, 0, as_watch(target, table->name.sql, NULL),
                  0);
    APPEND(links->at, links->count, links->capacity,
           (struct watch_link){MARK_KEY, target->number, target->owner, table->name,
                               .needs_old_rows = !target->is_filter, .oid = table->oid,
                               .cause = buffer_move(&cause, &links->arena)});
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
    for (size_t i = 0; i < count && key[i] != NULL; i++)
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

static size_t uses_of(const struct target *target, const struct table_facts *table) {
    size_t uses = 0;
    FOR_EACH (route, target->trace.routes, target->trace.count)
        uses += route->table->oid == table->oid;
    return uses;
}

/* A table's name alone adds nothing to the query if it is the key's own table, which may well
 * change other keys too, or if it does not say which columns are meant. */
static bool adds_to_query(const struct target *target, const struct watch_rule *rule,
                          const struct table_facts *table) {
    if (rule->query.text != NULL || rule->columns != NULL || uses_of(target, table) == 0)
        return true;
    FOR_EACH (other, target->rules->at, target->rules->count)
        if (other != rule && strcmp(other->table, rule->table) == 0)
            return true;
    for (size_t i = 0; i < target->name_count; i++)
        if (usual_column(target, i, table) == NULL || target->origins[i].table.oid == table->oid)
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
    if (!adds_to_query(target, rule, &table))
        return true;
    return check_kind(&table, err) &&
           (rule->query.text != NULL ? link_by_query(target, &table, &rule->query, err)
                                     : link_by_columns(target, &table, rule->columns, err));
}

static bool is_same_link(const struct watch_link *a, const struct watch_link *b) {
    bool is_same =
        a->kind == b->kind && strcmp(a->table.sql, b->table.sql) == 0 &&
        a->column_count == b->column_count &&
        (a->query.body != NULL && b->query.body != NULL ? strcmp(a->query.body, b->query.body) == 0
                                                        : a->query.body == b->query.body);
    for (size_t i = 0; is_same && i < a->column_count; i++)
        is_same = strcmp(a->columns[i], b->columns[i]) == 0;
    return is_same;
}

/* A filter forgets no id, so it needs no old row of the table that its ids come from. */
static void link_route(struct target *target, const struct route *route, enum mark_kind kind,
                       const struct statement *query) {
    struct watch_links *links = target->links;
    FOR_EACH (listed, links->at + target->first_link, target->first_traced - target->first_link)
        if (strcmp(listed->table.sql, route->table->name.sql) == 0)
            return;
    struct watch_link *link = add_link(target, route->table);
    link->kind = kind;
    link->column_count = kind == MARK_WHOLE ? 0 : route->column_count;
    memcpy(link->columns, route->columns, sizeof link->columns);
    link->needs_old_rows |= query != NULL || uses_of(target, route->table) > 1 ||
                            route->table->oid != target->origins->table.oid;
    if (query != NULL)
        link->query = *query;
    for (; query != NULL && link->key_cell_count < target->name_count; link->key_cell_count++)
        link->key_cells[link->key_cell_count] = link->key_cell_count;
    for (size_t i = target->first_traced; &links->at[i] < link; i++) {
        if (is_same_link(&links->at[i], link)) {
            links->count--;
            return;
        }
    }
}

static bool is_traced(const struct target *target, const struct table_facts *table) {
    FOR_EACH (route, target->trace.routes, target->trace.count)
        if (route->table->oid == table->oid && !route->is_traced)
            return false;
    return true;
}

/* The role may be allowed a view, and not the tables behind it. Such a route is of no use. */
static bool prepare_routes(struct target *target, struct statement *queries, struct error *err) {
    for (size_t i = 0; i < target->trace.count; i++) {
        struct route *route = &target->trace.routes[i];
        if (route->sql == NULL ||
            statement_prepare(&queries[i], target->session, &(struct sql_text){.text = route->sql},
                              &target->links->arena, &(struct place){0}, err))
            continue;
        if (!pg_has_refused(err))
            return false;
        route->is_traced = !recovered(err);
    }
    return true;
}

static bool link_routes(struct target *target, struct error *err) {
    const struct trace *trace = &target->trace;
    struct statement *queries =
        arena_allocate(&target->links->arena, trace->count + 1, sizeof *queries);
    const bool only_removes = target->session->plan->follow.on_change == ON_CHANGE_DELETE;
    target->first_traced = target->links->count;
    if (!prepare_routes(target, queries, err))
        return false;
    for (size_t i = 0; i < trace->count; i++) {
        const struct route *route = &trace->routes[i];
        if (!table_sends_changes(route->table))
            continue;
        if (is_traced(target, route->table))
            link_route(target, route, MARK_KEY, route->sql != NULL ? &queries[i] : NULL);
        else
            link_route(target, route,
                       target->name_count == 0 && only_removes ? MARK_KEY : MARK_WHOLE, NULL);
    }
    /* No query finds a deleted row, and the application may have cached a row that the tier leaves
     * out. */
    if (trace->origin.is_traced && (!target->is_filter || is_traced(target, trace->origin.table)))
        link_route(target, &trace->origin,
                   is_traced(target, trace->origin.table) ? MARK_KEY : MARK_UNPLANNED, NULL);
    return true;
}

static void describe(const struct target *target) {
    struct watch_links *links = target->links;
    struct buffer *out = &links->description;
    buffer_printf(out, "%s:\n", target->owner);
    FOR_EACH (link, links->at + target->first_link, links->count - target->first_link) {
        const char *table = yaml_scalar(link->table.sql, &links->arena);
        if (link->kind == MARK_WHOLE)
            buffer_printf(out, "  # a change in %s has it read again\n", table);
        else if (link->query.body != NULL)
            buffer_printf(out, "  - {table: %s, query: %s}  # $1 is %s\n", table,
                          yaml_scalar(link->query.body, &links->arena),
                          yaml_scalar(link->columns[0], &links->arena));
        else if (link->kind == MARK_KEY)
            buffer_printf(out, "  - %s\n", as_watch(target, link->table.sql, link->columns));
    }
    if (target->trace.unseen_input != NULL)
        buffer_printf(out, "  # it depends on %s, so it is read again every %s\n",
                      show_quoted(slice_of(target->trace.unseen_input)).text,
                      show_duration(target->session->plan->follow.reread).text);
}

static bool link_target(struct target *target, const struct sql_text *sql, struct error *err) {
    struct watch_links *links = target->links;
    struct postgres *pg = target->session->pg;
    const struct pg_description *query = &target->statement.description;
    target->first_link = links->count;
    if (!statement_prepare(&target->statement, target->session, sql, &links->arena, &target->place,
                           err))
        return false;
    if (target->is_filter)
        target->names = &query->columns.at[0].name;
    for (size_t i = 0; i < target->name_count; i++)
        if (!columns_find(&query->columns, target->names[i],
                          show("the key uses {%s}", target->names[i]).text, &target->cells[i],
                          err) ||
            !column_origin_find(pg, query->origins[target->cells[i]], &target->origins[i],
                                &links->arena, err))
            return false;
    target->trace =
        (struct trace){query, target->cells, target->origins, .key_cell_count = target->name_count};
    if (!trace_query(&target->trace, pg, &links->arena, err))
        return false;
    FOR_EACH (rule, target->rules->at, target->rules->count)
        if (!link_rule(target, rule, err))
            return false;
    target->place = sql->place;
    SCOPED(buffer) tables = {0};
    FOR_EACH (listed, links->at + target->first_link, links->count - target->first_link)
        buffer_printf(&tables, ",%u", listed->oid);
    FOR_EACH (route, target->trace.routes, target->trace.count)
        buffer_printf(&tables, ",%u", route->table->oid);
    if (!link_routes(target, err) ||
        !schema_add(&links->schema, pg, query, buffer_text(&tables), err))
        return false;
    links->unseen_inputs[target->number] = target->trace.unseen_input;
    describe(target);
    return true;
}

bool links_find(struct watch_links *links, struct session *session, struct error *err) {
    const struct plan *plan = session->plan;
    const size_t count = plan->tiers.count + plan->blooms.count;
    *links = (struct watch_links){0};
    links->unseen_inputs = arena_allocate(&links->arena, count, sizeof(const char *));
    for (size_t i = 0; i < count; i++) {
        const struct slice name = slice_of(target_name(plan, i));
        struct target target = {links, session, i, .is_filter = i >= plan->tiers.count,
                                .name_count = 1};
        const struct sql_text *sql;
        target.owner = arena_printf(&links->arena, "%s %s", target.is_filter ? "filter" : "tier",
                                    show_quoted(name).text);
        if (target.is_filter) {
            const struct bloom *bloom = &plan->blooms.at[i - plan->tiers.count];
            sql = shard_owns(session->options->shard, name) ? &bloom->query : NULL;
            target.rules = &bloom->watch;
        } else {
            const struct tier *tier = &plan->tiers.at[i];
            sql = tier->can.has_rows ? &tier->query : NULL;
            target.rules = &tier->watch;
            target.names = tier->key.names;
            target.name_count = tier->key.name_count;
        }
        if (sql != NULL ? link_target(&target, sql, err)
                        : schema_add(&links->schema, session->pg, NULL, "", err))
            continue;
        if (!pg_has_refused(err))
            return false;
        error_prefix(err, "%s", target.owner);
        return failure_at(err, target.place);
    }
    return true;
}

void links_free(struct watch_links *links) {
    free(links->at);
    schema_free(&links->schema);
    buffer_free(&links->description);
    arena_free(&links->arena);
}
