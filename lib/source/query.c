/* The source of a tier that has no list: one COPY of its whole query. */
#include "source/query.h"

#include "source/rows.h"

static const double LONGEST_PAUSE = 1, LONGEST_HOLD = 30, LONGEST_PEEK = 0.2;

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

bool query_rows_read(struct source *source, item_handler *handler, void (*restart)(void *context),
                     void *context, struct error *err) {
    SCOPED(row_read) read = {source, handler, restart, .context = context};
    if (!pg_run(source->session->pg, row_read_query(&read, PG_COPY, source->sql), err))
        return source_failure(source, &read.query, err);
    return read.query.rows > 0 ? row_read_emit(&read, err)
                               : emit_empty_list(source, handler, context, err);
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
                  .expected = &source->statement.description,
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
        return query_rows_read(source, source_keep, source_forget_items, source, err);
    bool ok = begin_stream(source, err);
    struct stream *stream = source->stream;
    stream->use = STREAM_GATHERED;
    stream->query.paused = false;
    ok = (ok && pg_finish(source->session->pg, &stream->query, err)) ||
         source_failure(source, &stream->query, err);
    query_rows_stop(source);
    return ok;
}

bool query_rows_await(struct source *source, uint64_t *offset, bool *restarted, struct error *err) {
    struct session *session = source->session;
    *restarted = false;
    if (!begin_stream(source, err))
        return false;
    struct stream *stream = source->stream;
    stream->use = STREAM_USED;
    while (stream->query.state == PG_FAILED ||
           (stream->query.state == PG_RUNNING && *offset == spool_size(&source->items))) {
        if (stream->query.state == PG_FAILED) {
            if (!pg_mend(session->pg, &stream->query, err))
                return source_failure(source, &stream->query, err);
            *offset = 0;
            *restarted = true;
        } else if (!loop_wait(&session->loop, NEVER, err)) {
            return false;
        }
    }
    return true;
}

void query_rows_release(struct source *source, uint64_t *offset) {
    if (*offset >= spool_size(&source->items)) {
        spool_clear(&source->items);
        *offset = 0;
        source->stream->query.paused = false;
    }
    source->stream->paused_at = clock_now();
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

const struct source_kind query_source = {
    .load = load, .read = query_rows_read, .read_whole = read_whole, .close = query_rows_stop};

enum { MOST_ROWS = 5000 };
/* In the planner's units: 300 lookups in an index, or a scan of 100,000 short rows. */
static const double MOST_COST = 2500;
static const double LONGEST_READ = 1;

/* Reads the query's rows that `tail` chooses. The planner can be wrong, so it has little time. */
static bool read_if_cheap(struct row_read *read, const char *tail, const char *const *params,
                          size_t param_count, bool *is_cheap, struct error *err) {
    struct source *source = read->source;
    struct session *session = source->session;
    struct statement whole = source->statement;
    whole.body = source->select;
    SCOPED(buffer) sql = {0};
    buffer_add(&sql, LITERAL("SELECT * FROM "));
    statement_add_as_table(&whole, &sql);
    buffer_add(&sql, slice_of(tail));
    struct pg_query *query = row_read_query(read, PG_ROWS, buffer_text(&sql));
    query->params = params;
    query->param_count = param_count;
    struct pg_query asked = *query;
    SCOPED(explanation) plan = {0};
    bool ok = pg_explain(session->pg, &asked, &plan, err);
    *is_cheap = ok && plan.cost <= MOST_COST;
    if (!*is_cheap)
        return ok;
    ok = pg_start(session->pg, query, err);
    const double until = clock_now() + LONGEST_READ;
    while (ok && query->state == PG_RUNNING && clock_now() < until)
        ok = loop_wait(&session->loop, until, err);
    if (query->state == PG_RUNNING) /* abandoning one query cancels them all */
        query_rows_stop(source);
    return ok;
}

bool cheap_first_rows(struct source *source, size_t count, item_handler *handler, void *context,
                      bool *was_cheap, struct error *err) {
    SCOPED(row_read) read = {source, handler, .context = context};
    return read_if_cheap(&read, show(" LIMIT %zu", count).text, NULL, 0, was_cheap, err);
}

static bool add_entry(void *context, const struct item *entry, struct error *err) {
    (void)err;
    arrays_add(context, entry->parts);
    return true;
}

bool cheap_rows_of(struct source *source, struct spool *entries, item_handler *handler,
                   void *context, bool *is_complete, struct error *err) {
    SCOPED(arrays) arrays = {.count = source->tier->key.name_count};
    SCOPED(buffer) tail = {0};
    for (size_t i = 0; i < arrays.count; i++)
        buffer_printf(&tail, " %s c%zu = ANY($%zu)", i == 0 ? "WHERE" : "AND", source->key_cells[i],
                      i + 1);
    buffer_printf(&tail, " LIMIT %d", MOST_ROWS);
    *is_complete = false;
    if (!items_visit(entries, &source->session->loop, add_entry, &arrays, err))
        return false;
    const char *params[TEMPLATE_MAX_NAMES];
    arrays_close(&arrays, params);
    SCOPED(row_read) read = {source, handler, .context = context};
    if (!read_if_cheap(&read, buffer_text(&tail), params, arrays.count, &(bool){false}, err))
        return false;
    *is_complete = read.query.state == PG_DONE && read.query.rows < MOST_ROWS;
    return !*is_complete || row_read_emit(&read, err);
}
