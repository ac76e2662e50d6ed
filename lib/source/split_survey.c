#include "source/split_survey.h"

#include "postgres/catalog.h"
#include "sql/explain.h"

/* In the planner's units: a scan of some 20,000 short rows, which is one range. */
static const double CHEAP_COST = 500;
/* What a range may cost besides its rows, and what finding a row by an index may add to its cost.
 */
static const double MOST_FIXED_COST = 2500, LOOKUP_COST = 20;
static const double MOST_INTEGERS_A_ROW = 4;

struct forecast {
    struct planner_estimate plan;
    bool sorts, searches_index, is_limited;
};

static const char *find(struct slice line, const char *text) {
    return memmem(line.data, line.length, text, strlen(text));
}

static bool on_plan_line(void *context, const struct slice *cells, struct error *err) {
    (void)err;
    struct forecast *forecast = context;
    planner_estimate_read(&forecast->plan, cells[0]);
    forecast->sorts |= find(cells[0], "Sort  (") != NULL;
    forecast->searches_index |= find(cells[0], "Index Cond: ") != NULL;
    forecast->is_limited |= slice_starts(cells[0], LITERAL("  ->  Limit "));
    return true;
}

static bool explain(struct source *source, const char *sql, struct forecast *forecast,
                    struct error *err) {
    *forecast = (struct forecast){0};
    struct pg_query query = {.sql = arena_printf(&source->arena, "EXPLAIN %s", sql),
                             .cell_count = 1,
                             .avoids_jit = true,
                             .on_row = on_plan_line,
                             .context = forecast};
    return pg_run(source->session->pg, &query, err) || source_failure(source, &query, err);
}

static bool bind_column(struct split_survey *survey, struct source *source, struct error *err) {
    const struct tier *tier = source->tier;
    const struct columns *columns = &source->statement.description.columns;
    if (!columns_find(columns, tier->split_by, show("split_by is %s", tier->split_by).text,
                      &survey->cell, err))
        return tier_failure(tier, tier->split_place, err);
    struct pg_type type;
    if (!pg_describe_type(source->session->pg, columns->at[survey->cell].oid, false, &type,
                          &source->arena, err))
        return false;
    survey->type = type.name;
    survey->is_integer = type_is_integer(type.type);
    if (type_can_be_split(type.type))
        return true;
    error_set(err, ERROR_PLAN, "split_by: column %s is of type %s", tier->split_by, type.name);
    error_hint(err, "split by an integer, a UUID, text, a date or a timestamp");
    return tier_failure(tier, tier->split_place, err);
}

/* Where the query hands on a table's column, that table's index gives the values without the
 * query's joins and conditions. */
static bool find_values(struct split_survey *survey, struct source *source, struct error *err) {
    static const char sql[] =
        "SELECT format('(SELECT %I FROM %I.%I) AS t(v)', attname, nspname, relname), "
        "format('(SELECT coalesce(histogram_bounds::text, most_common_vals::text) "
        "FROM pg_catalog.pg_stats WHERE schemaname = %L "
        "AND tablename = %L AND attname = %L ORDER BY inherited DESC LIMIT 1)', nspname, relname, "
        "attname) FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_class c ON c.oid = attrelid "
        "JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace "
        "WHERE attrelid = ($1::text[])[1]::oid AND attnum = ($1::text[])[2]::int2";
    const struct pg_origin origin = source->statement.description.origins[survey->cell];
    struct buffer text = {0};
    struct statement whole = source->statement;
    whole.body = source->select;
    statement_add_as_table(&whole, &text);
    survey->rows = arena_printf(&source->arena, "SELECT * FROM %s", buffer_text(&text));
    survey->values =
        arena_printf(&source->arena, "(SELECT c%zu FROM %s) AS t(v)", survey->cell, text.data);
    const bool ok = pg_fetch(source->session->pg, sql,
                             show("{%u,%d}", origin.table, origin.column).text, 2, &text, err);
    if (ok && text.length > 0) {
        struct slice cells[2];
        parts_split(buffer_slice(&text), LENGTH(cells), cells);
        survey->values = arena_slice(&source->arena, cells[0]).data;
        survey->statistics = arena_slice(&source->arena, cells[1]).data;
    }
    buffer_free(&text);
    return ok;
}

static bool measure_density(struct split_survey *survey, struct source *source, struct error *err) {
    struct buffer row = {0};
    const char *sql = arena_printf(
        &source->arena, "SELECT coalesce(min(v), 0), coalesce(max(v), 0) FROM %s", survey->values);
    const bool ok = pg_fetch(source->session->pg, sql, NULL, 2, &row, err);
    if (ok) {
        struct slice cells[2];
        parts_split(buffer_slice(&row), LENGTH(cells), cells);
        survey->greatest = strtoll(cells[1].data, NULL, 10);
        survey->least = strtoll(cells[0].data, NULL, 10);
        survey->is_dense = split_span(survey) < survey->table_rows * MOST_INTEGERS_A_ROW;
    }
    buffer_free(&row);
    return ok;
}

bool split_survey(struct split_survey *survey, struct source *source, struct error *err) {
    if (!bind_column(survey, source, err) || !find_values(survey, source, err))
        return false;
    struct arena *arena = &source->arena;
    /* A subquery hides its value, so the planner answers for an ordinary one. It would carry a
     * plain = across a join, which it cannot do with a range. */
    const char *one_value = arena_printf(arena, "%s WHERE c%zu = ANY(ARRAY[(SELECT NULL::%s)])",
                                         survey->rows, survey->cell, survey->type);
    const char *all_values = arena_printf(arena, "SELECT v FROM %s", survey->values);
    struct forecast whole, narrow, table, walk;
    if (!explain(source, survey->rows, &whole, err) || !explain(source, one_value, &narrow, err) ||
        !explain(source, all_values, &table, err) ||
        !explain(source, arena_printf(arena, "%s ORDER BY v LIMIT 1", all_values), &walk, err))
        return false;
    survey->query_rows = whole.plan.rows;
    survey->table_rows = table.plan.rows;
    survey->rows_per_value = fmax(narrow.plan.rows, 1);
    const double row_cost = LOOKUP_COST + whole.plan.cost / fmax(whole.plan.rows, 1);
    const bool is_searched =
        narrow.searches_index &&
        narrow.plan.cost < fmin(whole.plan.cost, MOST_FIXED_COST + narrow.plan.rows * row_cost);
    /* Each range would choose a LIMIT's rows anew, and might choose others. */
    const bool is_cheap = whole.plan.cost < CHEAP_COST && !narrow.is_limited;
    survey->is_indexed = (is_searched || is_cheap) && (!walk.sorts || walk.plan.cost < CHEAP_COST);
    return !survey->is_integer || walk.sorts || !is_searched || narrow.plan.rows > 1 ||
           measure_density(survey, source, err);
}
