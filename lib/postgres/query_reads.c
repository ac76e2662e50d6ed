#include "postgres/query_reads.h"

#include "sql/lexer.h"

#include <jansson.h>

/* A table counts as watched if it, or a table that it descends from, is listed as such. */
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
        unsigned found = 0;
        for (size_t at = 0; at < length; at++) {
            const struct slice word = {sql + at, strcspn(sql + at, " \t\r\n,.\"()")};
            for (size_t i = 0; i < key->name_count; i++)
                found |= (unsigned)slice_equal(word, slice_of(key->names[i])) << i;
            at += word.length;
        }
        count += found == (1U << key->name_count) - 1;
    }
    return count;
}

/* Each parameter becomes a subquery. Given a value, the planner would leave out the tables and
 * partitions that cannot match it. */
static bool explain(struct postgres *pg, const struct query_reads *reads, struct buffer *plan,
                    struct arena *arena, struct error *err) {
    const char *sql = reads->sql;
    for (struct sql_shape shape; (shape = sql_scan(sql)).parameter_uses > 0;) {
        const struct slice use = shape.last_parameter;
        const size_t index = strtoul(use.data + 1, NULL, 10) - 1;
        struct pg_type type;
        if (!pg_describe_type(pg, reads->description->parameter_types[index], false, &type, arena,
                              err))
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

bool query_reads_find(struct query_reads *reads, struct postgres *pg, struct arena *arena,
                      struct error *err) {
    SCOPED(buffer) text = {0};
    if (!explain(pg, reads, &text, arena, err))
        return false;
    json_auto_t *plan = json_loads(buffer_text(&text), 0, NULL);
    if (plan == NULL)
        return failure(err, ERROR_FAILED, "the query's EXPLAIN is not readable JSON");
    json_auto_t *lists = must(json_pack("{s[] s[]}", "read", "watched"));
    struct findings findings = {.tables = json_object_get(lists, "read")};
    walk(json_object_get(json_array_get(plan, 0), "Plan"), false, &findings);
    for (size_t i = 0; i < reads->watched_count; i++)
        json_array_append_new(json_object_get(lists, "watched"),
                              json_pack("[ss]", reads->watched[i].schema, reads->watched[i].name));
    reads->has_limit = findings.limits > 0;
    reads->has_window = findings.windows > windows_within_key(reads->sql, reads->key);
    return name_tables(pg, lists, reads, arena, err);
}
