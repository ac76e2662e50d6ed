/* The source of a tier that has no list: one COPY of its whole query. */
#include "source/query.h"

#include "base/log.h"
#include "source/rows.h"
#include "sql/explain.h"
#include "sql/lexer.h"

enum { PROGRESS_ROWS = 4096 };
static const double LONGEST_PAUSE = 1, LONGEST_HOLD = 30, LONGEST_PEEK = 0.2;

struct query_read {
    struct source *source;
    item_handler *handler;
    void (*restart)(void *context);
    void *context;
    struct pg_query query;
    struct groups groups;
};

static void on_start(void *context) {
    struct query_read *reading = context;
    groups_clear(&reading->groups);
    reading->restart(reading->context);
}

static bool take_row(struct query_read *reading, const struct slice *cells, struct error *err) {
    const struct tier *tier = reading->source->tier;
    struct item item = row_item(reading->source, cells);
    item.row_number = reading->query.rows;
    if (reading->query.rows % PROGRESS_ROWS == 0)
        log_progress("reading", reading->query.rows, 0);
    if (value_takes_many_rows(&tier->value) && item.key.length > 0)
        return groups_add(&reading->groups, groups_open(&reading->groups, item.key), &item, err);
    if (tier->key.name_count == 0 && reading->query.rows > 1) {
        error_set(err, ERROR_PLAN, "the key is constant, but the query gives several rows");
        return failure_hint(err, "put a {column} in the key, or gather the rows with json_agg");
    }
    return reading->handler(reading->context, &item, err);
}

static bool on_row(void *context, const struct slice *cells, struct error *err) {
    struct query_read *reading = context;
    const bool ok = take_row(reading, cells, err);
    buffer_reset(&reading->source->scratch);
    return ok;
}

/* A constant key is known without its rows. Unless the tier may be empty, it fails instead. */
static bool emit_empty_list(const struct source *source, item_handler *handler, void *context,
                            struct error *err) {
    const struct tier *tier = source->tier;
    if (!source_fills_empty_lists(source) || tier->key.name_count > 0 || !tier->allow_empty)
        return true;
    struct item item = source->empty_list;
    item.key = tier->key.literals[0];
    return handler(context, &item, err);
}

static bool read_rows(struct source *source, struct spool *entries, item_handler *handler,
                      void (*restart)(void *context), void *context, struct error *err) {
    (void)entries;
    struct session *session = source->session;
    struct query_read reading = {source, handler, restart, context,
                                 .query = {.mode = PG_COPY,
                                           .sql = source->sql,
                                           .cell_count = source->cell_count,
                                           .on_start = on_start,
                                           .on_row = on_row,
                                           .context = &reading}};
    bool ok =
        pg_run(session->pg, &reading.query, err) || source_failure(source, &reading.query, err);
    for (size_t i = 0; ok && i < reading.groups.count; i++)
        ok = groups_emit(&reading.groups, i, source, handler, context, err) &&
             (i % PROGRESS_ROWS != 0 || loop_wait(&session->loop, 0, err));
    ok = ok && (reading.query.rows > 0 || emit_empty_list(source, handler, context, err));
    groups_free(&reading.groups);
    if (reading.query.rows >= PROGRESS_ROWS)
        log_progress_end();
    return ok;
}

/* A query that fills the source's items while they are being used. It pauses for a slow reader, but
 * only briefly, as its transaction must end soon. After that the remaining rows go to disk. */
struct stream {
    struct source *source;
    struct pg_query query;
    struct watcher stall_timer;
    double paused_at;
    bool spills;
    enum stream_use {
        STREAM_AWAITED,
        STREAM_GATHERED, /* the rows are wanted before any is used, so it does not pause */
        STREAM_USED,
    } use;
    struct bounds_read bounds;
};

static void on_stream_start(void *context) {
    struct stream *stream = context;
    source_forget_items(stream->source);
    stream->spills = false;
    stream->bounds = (struct bounds_read){0};
}

static bool on_stream_row(void *context, const struct slice *cells, struct error *err) {
    struct stream *stream = context;
    struct item item = row_item(stream->source, cells);
    item.row_number = stream->query.rows;
    if (!source_keep(stream->source, &item, err))
        return false;
    buffer_reset(&stream->source->scratch);
    if (stream->use != STREAM_USED && stream->source->row_bound.weights != NULL) {
        stream->bounds.all += row_bound_of(&stream->source->row_bound, cells);
        if (stream->query.rows == QUERY_FIRST_ROWS)
            stream->bounds.first = stream->bounds.all;
    }
    if (!stream->spills && stream->use != STREAM_GATHERED &&
        spool_size(&stream->source->items) >= SPOOL_MEMORY / 2) {
        stream->query.paused = true;
        stream->paused_at = clock_now();
    }
    return true;
}

/* statement_timeout also counts the time that the server waits for us. */
static double stall_deadline(void *owner, struct pollfd *request) {
    (void)request;
    const struct stream *stream = owner;
    const double hold =
        fmin(LONGEST_HOLD, stream->source->session->pg_settings.statement_timeout / 4);
    return stream->query.paused
               ? fmin(stream->paused_at + LONGEST_PAUSE, stream->query.started_at + hold)
               : NEVER;
}

static void spool_after_stall(void *owner, short events) {
    (void)events;
    struct stream *stream = owner;
    stream->spills = true;
    stream->query.paused = false;
}

/* Waits until there are items at `*offset`, or the query is done. After an outage it starts the
 * query again from its first row, and sets `*restarted`. */
static bool await_items(struct stream *stream, uint64_t *offset, bool *restarted,
                        struct error *err) {
    struct session *session = stream->source->session;
    *restarted = false;
    while (stream->query.state == PG_FAILED ||
           (stream->query.state == PG_RUNNING && *offset == spool_size(&stream->source->items))) {
        if (stream->query.state == PG_FAILED) {
            if (!pg_mend(session->pg, &stream->query, err))
                return source_failure(stream->source, &stream->query, err);
            *offset = 0;
            *restarted = true;
        } else if (!loop_wait(&session->loop, NEVER, err)) {
            return false;
        }
    }
    return true;
}

/* Starts the query, unless it has been started. */
static bool begin_stream(struct source *source, struct error *err) {
    struct stream *stream = source->stream;
    if (stream != NULL && stream->query.state != PG_IDLE)
        return true;
    query_rows_stop(source);
    stream = source->stream = allocate(1, sizeof *stream);
    *stream = (struct stream){
        .source = source,
        .query = {.mode = PG_COPY,
                  .sql = source->sql,
                  .cell_count = source->cell_count,
                  .on_start = on_stream_start,
                  .on_row = on_stream_row,
                  .context = stream},
        .stall_timer = {.arm = stall_deadline, .fire = spool_after_stall, .owner = stream}};
    loop_watch(&source->session->loop, &stream->stall_timer);
    return pg_start(source->session->pg, &stream->query, err);
}

void query_rows_stop(struct source *source) {
    struct session *session = source->session;
    if (source->stream == NULL)
        return;
    if (session->pg != NULL)
        pg_abandon(session->pg, &source->stream->query);
    loop_unwatch(&session->loop, &source->stream->stall_timer);
    free(source->stream);
    source->stream = NULL;
}

bool query_rows_peek(struct source *source, uint64_t rows, bool *is_whole, struct error *err) {
    if (!begin_stream(source, err))
        return false;
    const struct pg_query *query = &source->stream->query;
    double until = NEVER;
    while (query->state == PG_RUNNING && !query->paused && query->rows < rows &&
           clock_now() < until) {
        if (query->rows > 0)
            until = fmin(until, clock_now() + LONGEST_PEEK);
        if (!loop_wait(&source->session->loop, until, err))
            return false;
    }
    *is_whole = query->state == PG_DONE;
    return true;
}

bool query_rows_read_on(struct source *source, bool *is_running, struct error *err) {
    if (!begin_stream(source, err))
        return false;
    struct stream *stream = source->stream;
    stream->use = STREAM_GATHERED;
    stream->query.paused = false;
    const bool ok =
        stream->query.state != PG_RUNNING || loop_wait(&source->session->loop, NEVER, err);
    stream->use = STREAM_AWAITED;
    *is_running = stream->query.state == PG_RUNNING;
    return ok;
}

struct bounds_read query_rows_bounds(const struct source *source) {
    return source->stream->bounds;
}

/* A query that was started for a look at its first rows goes on from there. */
static bool read_whole(struct source *source, struct error *err) {
    if (source->stream == NULL)
        return read_rows(source, NULL, source_keep, source_forget_items, source, err);
    bool ok = begin_stream(source, err);
    struct stream *stream = source->stream;
    stream->use = STREAM_GATHERED;
    stream->query.paused = false;
    ok = (ok && pg_finish(source->session->pg, &stream->query, err)) ||
         source_failure(source, &stream->query, err);
    query_rows_stop(source);
    return ok;
}

static bool stream_rows(struct source *source, struct stream_reader reader, struct error *err) {
    bool ok = begin_stream(source, err), restarted;
    struct stream *stream = source->stream;
    stream->use = STREAM_USED;
    while (ok && *reader.position < reader.end &&
           (ok = await_items(stream, reader.offset, &restarted, err))) {
        ok = !restarted || reader.restart(reader.context, err);
        if (!ok || *reader.offset == spool_size(&source->items))
            break;
        ok = reader.take(reader.context, err);
        if (*reader.offset >= spool_size(&source->items)) {
            spool_clear(&source->items);
            *reader.offset = 0;
            stream->query.paused = false;
        }
        stream->paused_at = clock_now();
        ok = ok && reader.use(reader.context, err);
    }
    if (ok && *reader.position >= reader.end)
        return true; /* a gate that waits is a stall like any other */
    query_rows_stop(source);
    spool_free(&source->items);
    return ok;
}

static bool load(struct source *source, struct error *err) {
    const struct tier *tier = source->tier;
    if (!row_item_bind(source, err))
        return false;
    source->select = source->sql;
    source->sql = arena_printf(&source->arena, "COPY (%s) TO STDOUT", source->sql);
    source->can_stream = tier->key.name_count > 0 && !value_takes_many_rows(&tier->value);
    source->row_bound =
        row_bound_for(tier, &source->encoder, &source->statement.description.columns,
                      source->key_cells, &source->arena);
    return true;
}

const struct source_kind query_source = {.load = load,
                                         .read = read_rows,
                                         .stream = stream_rows,
                                         .read_whole = read_whole,
                                         .close = query_rows_stop};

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

static bool on_cheap_row(void *context, const struct slice *cells, struct error *err) {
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
    query.on_row = on_cheap_row;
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
