#include "postgres/scans.h"

#include "base/key_set.h"
#include "postgres/explain.h"
#include "protocol/sql_lexer.h"

#include <ctype.h>

/* The planner cannot fold this stand-in for a part of the key, and prints it as it is. */
#define KEY_MARK "'preheat_key."
static const size_t NO_NODE = SIZE_MAX;

/* Without these, every join shows its condition, and no table is left out. */
static const char *const PLANNING_AIDS[] = {"enable_indexscan",
                                            "enable_indexonlyscan",
                                            "enable_bitmapscan",
                                            "enable_sort",
                                            "enable_partition_pruning",
                                            "constraint_exclusion",
                                            "enable_partitionwise_join",
                                            "enable_partitionwise_aggregate",
                                            "max_parallel_workers_per_gather",
                                            NULL};

/* A function of the user's may read tables, whatever it declares. So may the one behind an operator
 * or a cast, which the plan $2 shows only by its sign or its type. */
static const char FUNCTIONS_SQL[] =
    "SELECT min(proname) || '()' FROM pg_catalog.pg_proc p"
    " JOIN pg_catalog.pg_language l ON l.oid = prolang WHERE (proname = ANY($1::name[])"
    " OR p.oid = ANY(ARRAY(SELECT called FROM (SELECT oid, oprcode::oid, oprname::text"
    "  FROM pg_catalog.pg_operator UNION ALL SELECT oid, castfunc,"
    "  '::' || format_type(casttarget, NULL) FROM pg_catalog.pg_cast) AS o(oid, called, sign)"
    "  WHERE oid >= 16384 AND strpos($2, sign) > 0"
    "  AND oid NOT IN (SELECT objid FROM pg_catalog.pg_depend WHERE deptype = 'e')))) AND"
    " CASE WHEN pronamespace = 'pg_catalog'::regnamespace THEN provolatile = 'v'"
    "  OR proname ~ '_to_xml'"
    " ELSE provolatile <> 'i' OR (prokind = 'a' OR lanname NOT IN ('c', 'internal'))"
    " AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend WHERE objid = p.oid AND deptype = 'e'"
    "  AND classid = 'pg_catalog.pg_proc'::regclass) END";

struct plan_step {
    const json_t *json;
    size_t parent;
    size_t first_scan, scan_count; /* that `alias` stands for */
    const char *alias;             /* of a scan, or of the table whose partitions it appends */
};

struct plan_reading {
    struct scans *scans;
    struct arena *arena;
    struct plan_step *steps;
    size_t count, capacity;
    struct arrays functions;
};

static const char *text_of(const struct plan_step *step, const char *field) {
    return step_text(step->json, field);
}

static bool says(const struct plan_step *step, const char *field, const char *text) {
    return strcmp(text_of(step, field), text) == 0;
}

static bool is_scan(const struct plan_step *step) {
    return *text_of(step, "Relation Name") != '\0';
}

static const char *unquoted(struct slice word, struct arena *arena) {
    char *text = arena_copy(arena, word.data, word.length), *out = text;
    if (*text != '"')
        return text;
    for (size_t i = 1; i + 1 < word.length; i += word.data[i] == '"' ? 2 : 1)
        *out++ = word.data[i];
    *out = '\0';
    return text;
}

static bool is_name(struct slice token) {
    return token.length > 0 && (isalpha((unsigned char)*token.data) || *token.data == '"' ||
                                *token.data == '_' || (unsigned char)*token.data >= 0x80);
}

static void note_inputs(struct plan_reading *reading, const char *sql, bool notes_calls) {
    for (struct slice token; (token = sql_next_token(&sql)).length > 0;) {
        const bool is_call = *sql == '(' && is_name(token);
        if (slice_is_among(token, is_call
                                      ? "now statement_timestamp transaction_timestamp "
                                        "current_timestamp current_time localtime localtimestamp"
                                      : "current_date current_time current_timestamp localtime "
                                        "localtimestamp 'now' 'today' 'tomorrow' 'yesterday'"))
            reading->scans->unseen_input = "the time";
        else if (is_call && notes_calls)
            arrays_add(&reading->functions, slice_of(unquoted(token, reading->arena)));
    }
}

static void add_steps(struct plan_reading *reading, const json_t *json, size_t parent) {
    struct scans *scans = reading->scans;
    struct plan_step step = {json, parent, .first_scan = scans->count};
    if (says(&step, "Node Type", "Foreign Scan") || says(&step, "Node Type", "Custom Scan")) {
        scans->unseen_input = "a foreign table";
    } else if (is_scan(&step)) {
        step.alias = text_of(&step, "Alias");
        step.scan_count = 1;
        APPEND(scans->at, scans->count, scans->capacity,
               (struct table_scan){
                   arena_printf(reading->arena, "%s", text_of(&step, "Schema")),
                   .table = arena_printf(reading->arena, "%s", text_of(&step, "Relation Name"))});
    }
    scans->only_filters &=
        is_scan(&step) || slice_is_among(slice_of(text_of(&step, "Node Type")), "Sort Result");
    scans->has_parts |= strstr(text_of(&step, "Node Type"), "Append") != NULL;
    const size_t own = APPEND(reading->steps, reading->count, reading->capacity, step);
    for (size_t i = 0; step_below(json, i) != NULL; i++)
        add_steps(reading, step_below(json, i), own);
}

/* Conditions call a partitioned table p, while its partitions are scanned as p_1, p_2 and so on. */
static void name_partitioned_table(struct plan_reading *reading, size_t append) {
    struct plan_step *whole = &reading->steps[append];
    SCOPED(key_set) tables = {0};
    size_t count = 0;
    struct slice stem = {0};
    for (size_t i = append + 1; i < reading->count; i++) {
        const struct plan_step *part = &reading->steps[i];
        if (part->parent != append)
            continue;
        const char *end = part->alias != NULL ? strrchr(part->alias, '_') : NULL;
        if (end == NULL || part->first_scan != whole->first_scan + count ||
            !key_set_add(&tables, slice_of(text_of(part, "Relation Name")), 0))
            return;
        const struct slice own = {part->alias, (size_t)(end - part->alias)};
        if (count > 0 && !slice_equal(own, stem))
            return;
        stem = own;
        count++;
    }
    whole->scan_count = count;
    whole->alias = count > 0 ? arena_slice(reading->arena, stem).data : NULL;
}

/* One side of an equality. */
struct operand {
    size_t step; /* NO_NODE unless it is a table's column */
    const char *column;
    bool is_cast;
    const char *key_mark; /* the number of a placeholder, or NULL */
};

static struct operand read_operand(const struct plan_reading *reading, struct slice text) {
    enum { CAST_TOKENS = 8 }; /* ( t . c ) : : text */
    const char *sql = arena_slice(reading->arena, text).data, *mark = strstr(sql, KEY_MARK);
    struct operand operand = {NO_NODE, .key_mark = mark != NULL ? mark + strlen(KEY_MARK) : NULL};
    struct slice tokens[CAST_TOKENS + 1];
    size_t count = 0;
    while (count < LENGTH(tokens) && (tokens[count] = sql_next_token(&sql)).length > 0)
        count++;
    operand.is_cast = count == CAST_TOKENS && *tokens[0].data == '(' && *tokens[4].data == ')' &&
                      slice_equal(tokens[CAST_TOKENS - 1], LITERAL("text"));
    const struct slice *names = tokens + operand.is_cast;
    if ((count != 3 && !operand.is_cast) || *names[1].data != '.' || !is_name(names[2]))
        return operand;
    const char *alias = unquoted(names[0], reading->arena);
    size_t named = 0;
    for (size_t i = 0; i < reading->count; i++)
        if (reading->steps[i].alias != NULL && strcmp(reading->steps[i].alias, alias) == 0)
            operand.step = named++ == 0 ? i : NO_NODE;
    operand.column = unquoted(names[2], reading->arena);
    return operand;
}

static bool is_within(const struct plan_reading *reading, size_t step, size_t ancestor) {
    while (step != NO_NODE && step != ancestor)
        step = reading->steps[step].parent;
    return step == ancestor;
}

/* Above a UNION, the first branch's column names stand for those of all its branches. */
static bool names_one_table(const struct plan_reading *reading, size_t step, size_t seen_from) {
    while ((step = reading->steps[step].parent) != NO_NODE && !is_within(reading, seen_from, step))
        if (strstr(text_of(&reading->steps[step], "Node Type"), "Append") != NULL ||
            says(&reading->steps[step], "Node Type", "Recursive Union"))
            return false;
    return true;
}

/* Whether a row that a later condition drops has no effect on the other rows. A column that is
 * still plain above a grouping is the same in all of its group. */
static bool keeps_rows_apart(const struct plan_step *step) {
    static const char *const kinds[] = {"Hash",      "Sort",       "Materialize", "Memoize",
                                        "Hash Join", "Merge Join", "Nested Loop", "Aggregate",
                                        "Group",     "Result",     "Append",      "Merge Append"};
    FOR_EACH (kind, kinds, LENGTH(kinds))
        if (says(step, "Node Type", *kind))
            return json_object_get(step->json, "Grouping Sets") == NULL;
    return false;
}

/* Whether the rows of `step` that fail a condition of `site` can make no difference. */
static bool is_narrowed_by(const struct plan_reading *reading, size_t step, size_t other,
                           size_t site) {
    const struct plan_step *join = &reading->steps[site];
    if (is_scan(join))
        return step == site && other != site;
    for (; reading->steps[step].parent != site; step = reading->steps[step].parent)
        if (reading->steps[step].parent == NO_NODE ||
            !keeps_rows_apart(&reading->steps[reading->steps[step].parent]))
            return false;
    if (other != NO_NODE && is_within(reading, other, step))
        return false;
    const bool is_inner = says(&reading->steps[step], "Parent Relationship", "Inner");
    return says(join, "Join Type", "Inner") || says(join, "Join Type", "Semi") ||
           says(join, "Join Type", "Right Semi") ||
           says(join, "Join Type", is_inner ? "Left" : "Right") ||
           says(join, "Join Type", is_inner ? "Anti" : "Right Anti");
}

static void add_equality(struct plan_reading *reading, size_t site, struct operand own,
                         struct operand other) {
    if (own.step == NO_NODE || (other.step == NO_NODE && other.key_mark == NULL) ||
        !is_narrowed_by(reading, own.step, other.step, site))
        return;
    struct equality equality = {own.column, .is_cast = own.is_cast || other.is_cast};
    if (other.key_mark != NULL) {
        equality.placeholder = strtoul(other.key_mark, NULL, 10);
    } else if (names_one_table(reading, other.step, site)) {
        equality.other_column = other.column;
        equality.first_other = reading->steps[other.step].first_scan;
        equality.other_count = reading->steps[other.step].scan_count;
    } else {
        return;
    }
    const struct plan_step *step = &reading->steps[own.step];
    FOR_EACH (scan, reading->scans->at + step->first_scan, step->scan_count)
        APPEND(scan->equalities, scan->equality_count, scan->capacity, equality);
}

/* EXPLAIN puts each operation in parentheses: ((a = b) AND (c = d)). */
static void read_condition(struct plan_reading *reading, size_t site, struct slice text) {
    if (text.length < 2 || *text.data != '(')
        return;
    const char *sql = text.data + 1, *start = sql, *end = text.data + text.length - 1, *sign = NULL;
    bool is_list = false;
    for (int depth = 0; sql < end;) {
        const struct slice token = sql_next_token(&sql);
        depth += (*token.data == '(') - (*token.data == ')');
        if (depth < 0 || token.length == 0)
            return;
        if (depth == 0 && slice_equal(token, LITERAL("AND"))) {
            read_condition(reading, site, (struct slice){start, (size_t)(token.data - 1 - start)});
            start = sql + 1;
            is_list = true;
        } else if (depth == 0 && strncmp(token.data - 1, " = ", 3) == 0) {
            sign = token.data;
        }
    }
    if (is_list) {
        read_condition(reading, site, (struct slice){start, (size_t)(end - start)});
    } else if (sign != NULL) {
        const struct operand left = read_operand(reading,
                                                 (struct slice){start, (size_t)(sign - start)}),
                             right = read_operand(
                                 reading, (struct slice){sign + 1, (size_t)(end - sign - 1)});
        add_equality(reading, site, left, right);
        add_equality(reading, site, right, left);
    }
}

static void read_conditions(struct plan_reading *reading, size_t site) {
    static const char *const of_scan[] = {"Filter", "Index Cond", "Recheck Cond"},
                             *const of_join[] = {"Join Filter", "Hash Cond", "Merge Cond"};
    const struct plan_step *step = &reading->steps[site];
    for (size_t i = 0; i < LENGTH(of_scan); i++)
        read_condition(reading, site,
                       slice_of(text_of(step, (is_scan(step) ? of_scan : of_join)[i])));
}

const char *scans_hide_parameters(const char *sql, const uint32_t *types, struct postgres *pg,
                                  struct arena *arena, struct error *err) {
    for (struct sql_shape shape; (shape = sql_scan(sql)).parameter_uses > 0;) {
        const struct slice use = shape.last_parameter;
        struct pg_type type;
        if (!pg_describe_type(pg, types[strtoul(use.data + 1, NULL, 10) - 1], false, &type, arena,
                              err))
            return NULL;
        sql = arena_printf(arena, "%.*s(COALESCE((SELECT NULL::%s)))%s", (int)(use.data - sql), sql,
                           type.name, use.data + use.length);
    }
    return sql;
}

/* Given a parameter's value, the planner would leave out the tables that cannot match it. */
static bool write_sql(const struct scans *scans, struct postgres *pg, struct buffer *out,
                      struct arena *arena, struct error *err) {
    const char *sql =
        scans_hide_parameters(scans->query->sql, scans->query->parameter_types, pg, arena, err);
    if (sql == NULL)
        return false;
    struct pg_type type;
    buffer_printf(out, "SELECT * FROM (%s) AS preheat(", sql);
    for (size_t i = 0; i < scans->query->columns.count; i++)
        buffer_printf(out, "%sc%zu", i > 0 ? ", " : "", i);
    buffer_add(out, LITERAL(") WHERE true"));
    for (size_t i = 0; i < scans->key_cell_count; i++) {
        const size_t cell = scans->key_cells[i];
        if (!pg_describe_type(pg, scans->query->columns.at[cell].oid, false, &type, arena, err))
            return false;
        if (strcmp(type.name, "json") != 0) /* it has no equality */
            buffer_printf(out, " AND c%zu = pg_catalog.current_setting(" KEY_MARK "%zu', true)::%s",
                          cell, i, type.name);
    }
    return true;
}

static bool judge_functions(struct plan_reading *reading, const char *plan, struct postgres *pg,
                            struct error *err) {
    SCOPED(buffer) name = {0};
    const char *params[] = {NULL, plan};
    arrays_close(&reading->functions, params);
    if (!pg_run(pg,
                &(struct pg_query){.sql = FUNCTIONS_SQL,
                                   .params = params,
                                   .param_count = 2,
                                   .cell_count = 1,
                                   .avoids_jit = true,
                                   .into = &name},
                err))
        return false;
    if (*buffer_text(&name) != '\0' && reading->scans->unseen_input == NULL)
        reading->scans->unseen_input = arena_printf(reading->arena, "%s", name.data);
    return true;
}

bool scans_find(struct scans *scans, struct postgres *pg, struct arena *arena, struct error *err) {
    SCOPED(buffer) sql = {0};
    if (!write_sql(scans, pg, &sql, arena, err))
        return false;
    struct pg_query query = {.sql = buffer_text(&sql), .switched_off = PLANNING_AIDS};
    SCOPED(explanation) plan = {0};
    if (!pg_explain(pg, &query, &plan, err))
        return false;
    struct plan_reading reading = {scans, arena, .functions.count = 1};
    scans->only_filters = true;
    note_inputs(&reading, scans->query->sql, false); /* the plan shows 'today' as a date */
    add_steps(&reading, plan.top, NO_NODE);
    FOR_EACH (fact, plan.facts, plan.fact_count)
        note_inputs(&reading, fact->text, true);
    for (size_t i = 0; i < reading.count; i++)
        if (says(&reading.steps[i], "Node Type", "Append"))
            name_partitioned_table(&reading, i);
    for (size_t i = 0; i < reading.count; i++)
        read_conditions(&reading, i);
    const bool ok = judge_functions(&reading, plan.text.data, pg, err);
    arrays_free(&reading.functions);
    free(reading.steps);
    return ok;
}

void scans_free(struct scans *scans) {
    FOR_EACH (scan, scans->at, scans->count)
        free(scan->equalities);
    free(scans->at);
}
