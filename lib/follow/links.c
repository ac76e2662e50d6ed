#include "follow/links.h"

#include "postgres/catalog.h"
#include "sql/lexer.h"

#include <jansson.h>

/* What the catalog says of a table, and of where a query's column comes from. */

struct table_facts {
    uint32_t oid; /* 0 if there is no such table */
    struct table_name name;
    char kind; /* pg_class.relkind */
    struct table_column {
        const char *name;
        int number;
        int key_position; /* in the primary key, from 1; else 0 */
        bool is_generated;
    } * columns;
    size_t column_count;
};

struct column_origin {
    struct table_facts table;
    const char *column; /* NULL for an expression, and for a column of a UNION */
};

enum { OID, SCHEMA, NAME, QUOTED, KIND, COLUMN, NUMBER, KEY_POSITION, GENERATED, CELLS };

#define FACTS_OF(table)                                                                            \
    "SELECT c.oid, n.nspname, c.relname, format('%I.%I', n.nspname, c.relname), c.relkind,"        \
    " a.attname, a.attnum,"                                                                        \
    " (SELECT k.place FROM pg_catalog.pg_constraint p,"                                            \
    "   unnest(p.conkey) WITH ORDINALITY k(attnum, place)"                                         \
    "  WHERE p.conrelid = c.oid AND p.contype = 'p' AND k.attnum = a.attnum), a.attgenerated"      \
    " FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace"         \
    " LEFT JOIN pg_catalog.pg_attribute a"                                                         \
    "  ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped"                              \
    " WHERE c.oid = " table

/* `name` is spelled as in SQL. If it is NULL, `oid` says which table is meant. */
static bool table_facts_load(struct postgres *pg, const char *name, uint32_t oid,
                             struct table_facts *facts, struct arena *arena, struct error *err) {
    struct buffer rows = {0};
    const bool ok =
        name != NULL ? pg_fetch(pg, FACTS_OF("to_regclass($1)"), name, CELLS, &rows, err)
                     : pg_fetch(pg, FACTS_OF("$1::oid"), show("%u", oid).text, CELLS, &rows, err);
    size_t cell_count = 0;
    for (size_t i = 0; i < rows.length; i++)
        cell_count += rows.data[i] == '\0';
    *facts = (struct table_facts){
        .columns = arena_allocate(arena, cell_count / CELLS + 1, sizeof *facts->columns)};
    for (struct slice rest = buffer_move(&rows, arena); ok && rest.length > 0;) {
        const char *cells[CELLS];
        for (size_t i = 0; i < CELLS; i++)
            cells[i] = slice_split(&rest, '\0').data;
        facts->oid = (uint32_t)strtoul(cells[OID], NULL, 10);
        facts->name = (struct table_name){cells[SCHEMA], cells[NAME], cells[QUOTED]};
        facts->kind = cells[KIND][0];
        facts->columns[facts->column_count++] = (struct table_column){
            cells[COLUMN], (int)strtol(cells[NUMBER], NULL, 10),
            (int)strtol(cells[KEY_POSITION], NULL, 10), cells[GENERATED][0] != '\0'};
    }
    return ok;
}

/* NULL if it has none of that name. */
static const struct table_column *table_facts_column(const struct table_facts *facts,
                                                     const char *name) {
    for (size_t i = 0; i < facts->column_count; i++)
        if (strcmp(facts->columns[i].name, name) == 0)
            return &facts->columns[i];
    return NULL;
}

/* Leaves `description` empty if the role may not name what the view reads. */
static bool describe_view(struct postgres *pg, uint32_t oid, struct pg_description *description,
                          struct error *err) {
    SCOPED(buffer) definition = {0};
    struct pg_query query = {.mode = PG_DESCRIBE, .description = description};
    bool ok = pg_fetch(pg, "SELECT pg_catalog.pg_get_viewdef($1::oid)", show("%u", oid).text, 1,
                       &definition, err);
    query.sql = buffer_text(&definition);
    ok = ok && pg_run(pg, &query, err);
    if (ok || strcmp(query.sqlstate, "42501") != 0)
        return ok;
    return recovered(err);
}

/* Looks through views, as far as they hand a column on as it is. */
static bool column_origin_find(struct postgres *pg, struct pg_origin source,
                               struct column_origin *origin, struct arena *arena,
                               struct error *err) {
    *origin = (struct column_origin){0};
    if (source.table == 0 || source.column <= 0)
        return true;
    if (!table_facts_load(pg, NULL, source.table, &origin->table, arena, err))
        return false;
    if (origin->table.kind == 'v') {
        struct pg_description view = {.arena = arena};
        const size_t index = (size_t)source.column - 1;
        return describe_view(pg, source.table, &view, err) &&
               (index >= view.columns.count ||
                column_origin_find(pg, view.origins[index], origin, arena, err));
    }
    for (size_t i = 0; i < origin->table.column_count; i++)
        if (origin->table.columns[i].number == source.column)
            origin->column = origin->table.columns[i].name;
    return true;
}

/* What a tier's query reads, as EXPLAIN shows it: through views, but not into most functions. */

struct query_reads {
    struct read_table {
        const char *name; /* quoted; for a partition, that of its root */
        uint32_t oid;
        bool is_watched;
    } * tables;
    size_t table_count;
    /* Either lets a row decide whether another key exists, or what it holds. */
    bool has_limit, has_window;
};

/* A table counts as watched if it, or a table that it descends from, has a link. */
static const char TABLES_SQL[] =
    "WITH RECURSIVE named AS ("
    " SELECT c.oid, l.key AS list FROM jsonb_each($1::jsonb) l, jsonb_array_elements(l.value) t,"
    "  pg_catalog.pg_class c, pg_catalog.pg_namespace n"
    " WHERE n.oid = c.relnamespace AND n.nspname = (t->>0)::name AND c.relname = (t->>1)::name"
    "  AND n.nspname <> 'pg_catalog'),"
    " watched AS (SELECT oid FROM named WHERE list = 'watched' UNION"
    "  SELECT inhrelid FROM watched JOIN pg_catalog.pg_inherits ON inhparent = watched.oid)"
    " SELECT format('%I.%I', n.nspname, c.relname), c.oid,"
    "  bool_and(named.oid IN (SELECT oid FROM watched))"
    " FROM named JOIN pg_catalog.pg_class c"
    "  ON c.oid = coalesce(pg_partition_root(named.oid)::oid, named.oid)"
    " JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace"
    " WHERE list = 'read' GROUP BY 1, 2 ORDER BY 1";

struct findings {
    json_t *tables;
    size_t limits, windows;
};

static bool says(const json_t *node, const char *field, const char *text) {
    const char *value = json_string_value(json_object_get(node, field));
    return value != NULL && strcmp(value, text) == 0;
}

/* A part of the plan that runs again for each outer row, such as a product's five latest reviews,
 * stays within that row's key. The planner materializes a join's side that does not depend on it.
 */
static void walk(const json_t *node, bool is_for_each_row, struct findings *findings) {
    json_t *table = json_object_get(node, "Relation Name"), *child;
    if (table != NULL)
        json_array_append_new(findings->tables,
                              json_pack("[O? O]", json_object_get(node, "Schema"), table));
    findings->limits += !is_for_each_row && says(node, "Node Type", "Limit");
    findings->windows += !is_for_each_row && says(node, "Node Type", "WindowAgg");
    size_t i;
    json_array_foreach(json_object_get(node, "Plans"), i, child) {
        const bool is_lateral = says(node, "Node Type", "Nested Loop") &&
                                says(child, "Parent Relationship", "Inner") &&
                                !says(child, "Node Type", "Materialize");
        const bool is_correlated = says(child, "Parent Relationship", "SubPlan");
        walk(child, is_for_each_row || is_lateral || is_correlated, findings);
    }
}

/* Counts the PARTITION BY clauses that name every placeholder. EXPLAIN does not show them. */
static size_t windows_within_key(const char *sql, const struct template *key) {
    size_t count = 0;
    while ((sql = strcasestr(sql, "partition by")) != NULL) {
        sql += strlen("partition by");
        const char *order = strcasestr(sql, "order by");
        const size_t length = MIN(strcspn(sql, ")"), order ? (size_t)(order - sql) : SIZE_MAX);
        bool found[TEMPLATE_MAX_NAMES] = {0};
        size_t found_count = 0;
        for (size_t at = 0; at < length; at++) {
            const struct slice word = {sql + at, strcspn(sql + at, " \t\r\n,.\"()")};
            for (size_t i = 0; i < key->name_count; i++) {
                const bool is_name = slice_equal(word, slice_of(key->names[i]));
                found_count += is_name && !found[i];
                found[i] = found[i] || is_name;
            }
            at += word.length;
        }
        count += found_count == key->name_count;
    }
    return count;
}

/* Each parameter becomes a subquery. Given a value, the planner would leave out the tables and
 * partitions that cannot match it. */
static bool explain(struct postgres *pg, const struct statement *statement, struct buffer *plan,
                    struct arena *arena, struct error *err) {
    const char *sql = statement->body;
    for (struct sql_shape shape; (shape = sql_scan(sql)).parameter_uses > 0;) {
        const struct slice use = shape.last_parameter;
        const size_t index = strtoul(use.data + 1, NULL, 10) - 1;
        struct pg_type type;
        if (!pg_describe_type(pg, statement->description.parameter_types[index], false, &type,
                              arena, err))
            return false;
        sql = arena_printf(arena, "%.*s(COALESCE((SELECT NULL::%s)))%s", (int)(use.data - sql), sql,
                           type.name, use.data + use.length);
    }
    return pg_fetch(pg, arena_printf(arena, "EXPLAIN (VERBOSE, COSTS OFF, FORMAT JSON) %s", sql),
                    NULL, 1, plan, err);
}

static bool name_tables(struct postgres *pg, const json_t *lists, struct query_reads *reads,
                        struct arena *arena, struct error *err) {
    char *parameter = must(json_dumps(lists, JSON_COMPACT));
    struct buffer rows = {0};
    const bool ok = pg_fetch(pg, TABLES_SQL, parameter, 3, &rows, err);
    reads->tables = arena_allocate(arena, json_array_size(json_object_get(lists, "read")) + 1,
                                   sizeof *reads->tables);
    for (struct slice rest = buffer_move(&rows, arena); ok && rest.length > 0;) {
        struct read_table *table = &reads->tables[reads->table_count++];
        table->name = slice_split(&rest, '\0').data;
        table->oid = (uint32_t)strtoul(slice_split(&rest, '\0').data, NULL, 10);
        table->is_watched = slice_equal(slice_split(&rest, '\0'), LITERAL("t"));
    }
    free(parameter);
    return ok;
}

/* The tier's links so far are those from `first` on. */
static bool query_reads_find(struct postgres *pg, const struct statement *statement,
                             const struct template *key, const struct watch_links *links,
                             size_t first, struct query_reads *reads, struct arena *arena,
                             struct error *err) {
    *reads = (struct query_reads){0};
    SCOPED(buffer) text = {0};
    bool ok = explain(pg, statement, &text, arena, err);
    json_t *plan = ok ? json_loads(buffer_text(&text), 0, NULL) : NULL;
    json_t *lists = must(json_pack("{s[] s[]}", "read", "watched"));
    struct findings findings = {.tables = json_object_get(lists, "read")};
    if (ok && plan == NULL)
        ok = failure(err, ERROR_FAILED, "the query's EXPLAIN is not readable JSON");
    walk(json_object_get(json_array_get(plan, 0), "Plan"), false, &findings);
    for (size_t i = first; i < links->count; i++)
        json_array_append_new(
            json_object_get(lists, "watched"),
            json_pack("[ss]", links->at[i].table.schema, links->at[i].table.name));
    ok = ok && name_tables(pg, lists, reads, arena, err);
    reads->has_limit = findings.limits > 0;
    reads->has_window = findings.windows > windows_within_key(statement->body, key);
    json_decref(lists);
    json_decref(plan);
    return ok;
}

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
    links->at = grow(links->at, links->count, &links->capacity, sizeof *links->at);
    links->at[links->count] = (struct watch_link){.target = target->number,
                                                  .owner = target->owner,
                                                  .table = table->name,
                                                  .needs_old_rows = !target->is_filter};
    return &links->at[links->count++];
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
    struct query_reads reads;
    if (!link_target(target, &tier->query, err))
        return false;
    target->place = tier->query.place;
    if (!query_reads_find(target->session->pg, &target->statement, &tier->key, links, first, &reads,
                          &links->arena, err))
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
    if (err->kind != ERROR_PLAN && err->kind != ERROR_FAILED)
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
