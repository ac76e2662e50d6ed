#include "source/cheap_rows.h"

#include "source/query_rows.h"
#include "source/row_groups.h"
#include "source/row_item.h"
#include "sql/explain.h"
#include "sql/lexer.h"

enum { MOST_ROWS = 5000 };
/* In the planner's units: 300 lookups in an index, or a scan of 100,000 short rows. */
static const double MOST_COST = 2500;
static const double LONGEST_READ = 1;

struct cheap_read {
    struct source *source;
    item_handler *handler;
    void *context;
    struct arrays arrays;
    const char *params[TEMPLATE_MAX_NAMES];
    struct buffer sql;
    struct planner_estimate plan;
    struct groups groups; /* of a tier whose values take many rows */
    bool is_complete;
};

static bool is_cheap(const struct cheap_read *reading) {
    return reading->plan.is_known && reading->plan.cost <= MOST_COST;
}

static bool on_plan_line(void *context, const struct slice *cells, struct error *err) {
    (void)err;
    struct cheap_read *reading = context;
    planner_estimate_read(&reading->plan, cells[0]);
    return true;
}

static bool on_row(void *context, const struct slice *cells, struct error *err) {
    struct cheap_read *reading = context;
    const struct item item = row_item(reading->source, cells);
    if (value_takes_many_rows(&reading->source->tier->value) && item.key.length > 0)
        return groups_add(&reading->groups, groups_open(&reading->groups, item.key), &item, err);
    return reading->handler(reading->context, &item, err);
}

static void begin_sql(struct cheap_read *reading) {
    const struct source *source = reading->source;
    struct statement whole = source->statement;
    whole.body = source->select;
    buffer_add(&reading->sql, LITERAL("EXPLAIN SELECT * FROM "));
    statement_add_as_table(&whole, &reading->sql);
}

/* The planner can be wrong, so the statement has little time. */
static bool read_if_cheap(struct cheap_read *reading, struct error *err) {
    struct source *source = reading->source;
    struct session *session = source->session;
    struct pg_query query = {.sql = buffer_text(&reading->sql),
                             .params = reading->params,
                             .param_count = reading->arrays.count,
                             .cell_count = 1,
                             .on_row = on_plan_line,
                             .context = reading};
    if (!pg_run(session->pg, &query, err))
        return false;
    if (!is_cheap(reading))
        return true;
    query.sql += strlen("EXPLAIN ");
    query.cell_count = source->cell_count;
    query.on_row = on_row;
    bool ok = pg_start(session->pg, &query, err);
    const double until = clock_now() + LONGEST_READ;
    while (ok && query.state == PG_RUNNING && clock_now() < until)
        ok = loop_wait(&session->loop, until, err);
    reading->is_complete = query.state == PG_DONE && query.rows < MOST_ROWS;
    if (query.state == PG_RUNNING) /* abandoning one query cancels them all */
        query_rows_stop(source);
    pg_abandon(session->pg, &query);
    return ok;
}

bool cheap_first_rows(struct source *source, size_t count, item_handler *handler, void *context,
                      bool *was_cheap, struct error *err) {
    struct cheap_read reading = {source, handler, .context = context};
    begin_sql(&reading);
    buffer_printf(&reading.sql, " LIMIT %zu", count);
    const bool ok = read_if_cheap(&reading, err);
    *was_cheap = is_cheap(&reading);
    buffer_free(&reading.sql);
    return ok;
}

static bool add_entry(void *context, const struct item *entry, struct error *err) {
    (void)err;
    arrays_add(context, entry->parts);
    return true;
}

bool cheap_rows_of(struct source *source, struct spool *entries, item_handler *handler,
                   void *context, bool *is_complete, struct error *err) {
    const size_t names = source->tier->key.name_count;
    struct cheap_read reading = {source, handler, context, .arrays.count = names};
    begin_sql(&reading);
    for (size_t i = 0; i < names; i++)
        buffer_printf(&reading.sql, " %s c%zu = ANY($%zu)", i == 0 ? "WHERE" : "AND",
                      source->key_cells[i], i + 1);
    buffer_printf(&reading.sql, " LIMIT %d", MOST_ROWS);
    bool ok = items_visit(entries, &source->session->loop, add_entry, &reading.arrays, err);
    if (ok)
        arrays_close(&reading.arrays, reading.params);
    ok = ok && read_if_cheap(&reading, err);
    *is_complete = reading.is_complete;
    for (size_t i = 0; ok && reading.is_complete && i < reading.groups.count; i++)
        ok = groups_emit(&reading.groups, i, source, handler, context, err);
    groups_free(&reading.groups);
    arrays_free(&reading.arrays);
    buffer_free(&reading.sql);
    return ok;
}
