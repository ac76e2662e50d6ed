#include "source/query_rows.h"

#include "base/log.h"
#include "source/row_groups.h"

enum { PROGRESS_ROWS = 4096 };
static const double LONGEST_PAUSE = 1, LONGEST_HOLD = 30;

/* A row with no key can only be named by its number. */
static struct item encode_numbered(struct source *source, const struct slice *cells,
                                   uint64_t number) {
    struct item item = source_encode(source, cells);
    item.note = number;
    return item;
}

struct query_read {
    struct source *source;
    item_handler *handler;
    void (*restart)(void *context);
    void *context;
    struct pg_query query;
    struct groups groups;
};

static void on_start(void *context) {
    struct query_read *scan = context;
    groups_clear(&scan->groups);
    scan->restart(scan->context);
}

static bool take_row(struct query_read *scan, const struct slice *cells, struct error *err) {
    const struct tier *tier = scan->source->tier;
    const struct item item = encode_numbered(scan->source, cells, scan->query.rows);
    if (scan->query.rows % PROGRESS_ROWS == 0)
        log_progress("reading", scan->query.rows, 0);
    if (value_takes_many_rows(&tier->value) && item.key.length > 0)
        return groups_add(&scan->groups, groups_open(&scan->groups, item.key), &item, err);
    if (tier->key.name_count == 0 && scan->query.rows > 1) {
        error_set(err, ERROR_PLAN, "the key is constant, but the query gives several rows");
        return failure_hint(err, "put a {column} in the key, or gather the rows with json_agg");
    }
    return scan->handler(scan->context, &item, err);
}

static bool on_row(void *context, const struct slice *cells, struct error *err) {
    struct query_read *scan = context;
    const bool ok = take_row(scan, cells, err);
    buffer_reset(&scan->source->scratch);
    return ok;
}

bool query_rows_all(struct source *source, item_handler *handler, void (*restart)(void *context),
                    void *context, struct error *err) {
    struct session *session = source->session;
    struct query_read scan = {source, handler, restart, context,
                              .query = {.mode = PG_COPY,
                                        .sql = source->sql,
                                        .cell_count = source->cell_count,
                                        .on_start = on_start,
                                        .on_row = on_row,
                                        .context = &scan}};
    bool ok = pg_run(session->pg, &scan.query, err) || source_failure(source, &scan.query, err);
    for (size_t i = 0; ok && i < scan.groups.count; i++)
        ok = groups_emit(&scan.groups, i, source->tier, handler, context, err) &&
             (i % PROGRESS_ROWS != 0 || loop_wait(&session->loop, 0, err));
    groups_free(&scan.groups);
    if (scan.query.rows >= PROGRESS_ROWS)
        log_progress_end();
    return ok;
}

static void forget_items(void *context) {
    struct source *source = context;
    spool_clear(&source->items);
    source->count = 0;
}

static bool keep_item(void *context, const struct item *item, struct error *err) {
    return source_keep(context, item, err);
}

bool query_rows_stage(struct source *source, struct error *err) {
    if (!source->is_counted)
        source->is_counted = query_rows_all(source, keep_item, forget_items, source, err) &&
                             spool_park(&source->items, err);
    return source->is_counted;
}

bool query_rows_can_stream(const struct source *source) {
    return source->tier->key.name_count > 0 && !value_takes_many_rows(&source->tier->value);
}

static void on_stream_start(void *context) {
    struct stream *stream = context;
    forget_items(stream->source);
    stream->spills = false;
}

static bool on_stream_row(void *context, const struct slice *cells, struct error *err) {
    struct stream *stream = context;
    const struct item item = encode_numbered(stream->source, cells, stream->query.rows);
    if (!source_keep(stream->source, &item, err))
        return false;
    buffer_reset(&stream->source->scratch);
    if (!stream->spills && spool_size(&stream->source->items) >= SPOOL_MEMORY / 2) {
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

bool stream_start(struct stream *stream, struct source *source, struct error *err) {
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

bool stream_await(struct stream *stream, uint64_t *offset, bool *restarted, struct error *err) {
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

void stream_release(struct stream *stream, uint64_t *offset) {
    if (*offset < spool_size(&stream->source->items))
        return;
    spool_clear(&stream->source->items);
    *offset = 0;
    stream->query.paused = false;
}

void stream_close(struct stream *stream) {
    struct session *session = stream->source->session;
    pg_abandon(session->pg, &stream->query);
    loop_unwatch(&session->loop, &stream->stall_timer);
}
