#include "source/headcount.h"

#include "source/query_rows.h"
#include "sql/explain.h"

#include <ctype.h>

/* In the planner's units. A filter that drops most rows passes it, and so do very wide rows. */
static const double MOST_COST_OF_A_ROW = 0.25;

static bool is_plain_node(struct slice line) {
    static const char *const nodes[] = {"Seq Scan ", "Index Scan ", "Index Only Scan ", "Limit ",
                                        "Append "};
    if (slice_starts(line, LITERAL("->")))
        line = slice_trim(slice_from(line, strlen("->")));
    for (size_t i = 0; i < LENGTH(nodes); i++)
        if (slice_starts(line, slice_of(nodes[i])))
            return true;
    return false;
}

/* The planner knows neither what a function costs, nor what else it does. */
static bool calls_something(struct slice line) {
    for (size_t i = 1; i < line.length; i++) {
        const unsigned char before = (unsigned char)line.data[i - 1];
        if (line.data[i] == '(' && (isalnum(before) || before == '_' || before == '"'))
            return true;
    }
    return slice_starts(line, LITERAL("SubPlan")) || slice_starts(line, LITERAL("InitPlan"));
}

static double rows_of_plain_scan(struct slice lines) {
    struct planner_estimate estimate = {0};
    while (lines.length > 0) {
        const struct slice line = slice_trim(slice_split(&lines, '\0'));
        if (planner_estimate_read(&estimate, line) ? !is_plain_node(line) : calls_something(line))
            return 0;
    }
    return estimate.cost <= estimate.rows * MOST_COST_OF_A_ROW ? estimate.rows : 0;
}

bool headcount_guess(struct source *source, double *rows, struct error *err) {
    struct buffer lines = {0};
    struct error fault;
    const bool explained =
        pg_fetch(source->session->pg,
                 arena_printf(&source->arena, "EXPLAIN (VERBOSE) %s", source->statement.body), NULL,
                 1, &lines, &fault);
    *rows = explained ? rows_of_plain_scan(buffer_slice(&lines)) : 0;
    buffer_free(&lines);
    /* A fault of the query is left to its own read, which names the tier. */
    return explained || fault.kind == ERROR_PLAN || fault.kind == ERROR_FAILED ||
           failure_from(err, &fault);
}

static bool on_figures(void *context, const struct slice *cells, struct error *err) {
    struct headcount *headcount = context;
    return parse_count(cells[0].data, &headcount->rows, err) &&
           parse_count(cells[1].data, &headcount->most_bytes, err);
}

static void build_sql(const struct source *source, bool with_bytes, struct buffer *sql) {
    buffer_add(sql, LITERAL("SELECT pg_catalog.count(*), "));
    if (with_bytes)
        row_bound_add_sum(&source->row_bound, sql);
    else
        buffer_add_char(sql, '0');
    buffer_add(sql, LITERAL(" FROM "));
    statement_add_as_table(&source->statement, sql);
}

bool headcount_take(struct source *source, bool with_bytes, struct error *err) {
    struct postgres *pg = source->session->pg;
    struct buffer sql = {0};
    build_sql(source, with_bytes, &sql);
    struct headcount headcount = {.is_taken = true};
    struct pg_query count = {.sql = buffer_text(&sql),
                             .cell_count = 2,
                             .avoids_jit = true,
                             .on_row = on_figures,
                             .context = &headcount};
    bool is_running;
    bool ok = query_rows_read_on(source, &is_running, err) && pg_start(pg, &count, err);
    while (ok && is_running && count.state == PG_RUNNING)
        ok = query_rows_read_on(source, &is_running, err);
    if (ok && is_running && count.state == PG_DONE)
        source->headcount = headcount;
    pg_abandon(pg, &count);
    buffer_free(&sql);
    return ok;
}
