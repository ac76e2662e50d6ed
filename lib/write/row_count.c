/* Steps and the check of memory both need the plan's size. PostgreSQL counts the rows of the
 * largest query tier and bounds their size, so that Redis does not idle while that tier is read. */
#include "source/query.h"
#include "write/dry_run.h"

#include <ctype.h>
#include <fnmatch.h>

/* In the planner's units. A filter that drops most rows passes it, and so do very wide rows. */
static const double MOST_COST_OF_A_ROW = 0.25;

/* The planner knows neither what a function costs, nor what else it does. */
static bool calls_something(const char *expression) {
    for (const char *at = expression; *at != '\0' && at[1] != '\0'; at++)
        if (at[1] == '(' && (isalnum((unsigned char)*at) || *at == '_' || *at == '"'))
            return true;
    return false;
}

static bool is_plain_scan(const struct explanation *plan) {
    FOR_EACH (fact, plan->facts, plan->fact_count)
        if (strcmp(fact->field, "Node Type") == 0
                ? fnmatch("@(@(Seq|Index|Index Only) Scan|Limit|Append)", fact->text,
                          FNM_EXTMATCH) != 0
                : calls_something(fact->text))
            return false;
    return !explanation_has(plan, "Subplan Name", NULL) &&
           plan->cost <= plan->rows * MOST_COST_OF_A_ROW;
}

/* `*rows` is the planner's guess if the query is a plain scan, and else 0. Counting any other query
 * could cost as much as running it again. */
static bool row_count_guess(struct source *source, double *rows, struct error *err) {
    SCOPED(explanation) plan = {0};
    struct pg_query query = {.sql = source->statement.body};
    struct error fault;
    const bool explained = pg_explain(source->session->pg, &query, &plan, &fault);
    *rows = explained && is_plain_scan(&plan) ? plan.rows : 0;
    /* A fault of the query is left to its own read, which names the tier. */
    return explained || pg_has_refused(&fault) || failure_from(err, &fault);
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

/* Starts the tier's query and the count side by side. Sets the source's `row_count`, unless the
 * count fails or the query ends first. */
static bool row_count_take(struct source *source, bool with_bytes, struct error *err) {
    struct postgres *pg = source->session->pg;
    SCOPED(buffer) sql = {0}, row = {0};
    build_sql(source, with_bytes, &sql);
    struct pg_query count = {
        .sql = buffer_text(&sql), .cell_count = 2, .avoids_jit = true, .into = &row};
    bool is_running;
    bool ok = query_rows_read_on(source, &is_running, err) && pg_start(pg, &count, err);
    while (ok && is_running && count.state == PG_RUNNING)
        ok = query_rows_read_on(source, &is_running, err);
    if (ok && is_running && count.state == PG_DONE)
        source->row_count = (struct counted_rows){true, strtoull(row.data, NULL, 10),
                                                  strtoull(strchr(row.data, 0) + 1, NULL, 10)};
    pg_abandon(pg, &count);
    return ok;
}

/* Fewer rows are read in about the time that a row count takes to start. */
enum { LEAST_ROWS = 50000 };

/* The server measures text in its own encoding, and a shard's count depends on each row's key. */
static bool may_have_row_count(const struct tier_progress *progress, bool must_fit) {
    const struct source *source = progress->source;
    const struct transfer_settings *settings = &progress->transfer->settings;
    const struct session *session = source->session;
    return source->can_stream && !source->is_counted && settings->shard.count == 1 &&
           isinf(source_pace(source, settings->pacers)) && session->pg_settings.connections > 1 &&
           (!must_fit || (source->row_bound.weights != NULL && postgres_is_utf8(session->pg)));
}

bool count_largest_tier(struct transfer *writing, bool must_fit, struct error *err) {
    struct tier_progress *const end = writing->tiers + writing->tier_count, *largest = NULL;
    double most = LEAST_ROWS;
    for (struct tier_progress *progress = writing->tiers; progress < end; progress++) {
        double rows = 0;
        if (may_have_row_count(progress, must_fit) &&
            !row_count_guess(progress->source, &rows, err))
            return false;
        if (rows >= most) {
            most = rows;
            largest = progress;
        }
    }
    if (largest == NULL)
        return true;
    for (struct tier_progress *progress = writing->tiers; progress < end; progress++)
        if (progress != largest && !progress_count_rows(progress, err))
            return false;
    return row_count_take(largest->source, must_fit, err);
}

/* The footprint of the first `rows` of a source's items, which end at `offset`. */
struct measured {
    uint64_t rows, offset;
    double bytes;
};

/* With a `stands_for` above 0, the rows also go into `fit`. */
static bool measure_until(struct measured *measured, uint64_t rows, struct source *source,
                          struct fit *fit, double stands_for, struct error *err) {
    for (; measured->rows < rows; measured->rows++) {
        struct item item;
        if (!item_load(&source->items, &measured->offset, &item, err))
            return false;
        if (item.kind == ITEM_BAD)
            continue;
        const double bytes = (double)footprint(fit->layout, source->tier->value.type,
                                               item.key.length, item.value, 0);
        measured->bytes += bytes;
        if (stands_for > 0)
            fit_add(fit, item.key, bytes, stands_for, true);
    }
    return true;
}

/* The rows to come are taken to be as far below their bound as the first ones are. */
static bool add_likely_size(struct source *source, double most, struct fit *fit,
                            struct error *err) {
    const struct counted_rows *row_count = &source->row_count;
    struct measured first = {0};
    if (!measure_until(&first, QUERY_FIRST_ROWS, source, fit, 0, err))
        return false;
    const double stands_for =
        fmin(footprint_most(row_count->rows, row_count->most_bytes) /
                 footprint_most(QUERY_FIRST_ROWS, query_rows_bounds(source).first),
             most / first.bytes);
    return measure_until(&(struct measured){0}, QUERY_FIRST_ROWS, source, fit, fmax(stands_for, 1),
                         err);
}

bool add_counted_tier_to_fit(struct source *source, struct fit *fit, struct error *err) {
    const struct counted_rows *row_count = &source->row_count;
    struct measured read = {0};
    for (bool is_running = true; is_running;) {
        if (!measure_until(&read, source->total, source, fit, 0, err))
            return false;
        const uint64_t bound = query_rows_bounds(source).all;
        if (read.rows >= row_count->rows || bound > row_count->most_bytes)
            break;
        const double most =
            read.bytes + footprint_most(row_count->rows - read.rows, row_count->most_bytes - bound);
        if (read.rows >= QUERY_FIRST_ROWS && fit_has_room_for(fit, most))
            return add_likely_size(source, most, fit, err);
        if (!query_rows_read_on(source, &is_running, err))
            return false;
    }
    source->row_count = (struct counted_rows){0};
    return true;
}
