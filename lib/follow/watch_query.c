#include "follow/watch_query.h"

#include "sql/lexer.h"

/* One row can stand for very many keys, so a batch is sized by what the one before it gave. */
enum { FIRST_BATCH = 16, LARGEST_BATCH = 1000, MARKS_WANTED = 10000 };

struct marking {
    const struct watch_link *link;
    struct parts_queue *keys;
    struct buffer parts;
};

static bool queue_add(struct parts_queue *queue, struct slice parts, struct error *err) {
    if (!spool_add(&queue->spool, parts, err))
        return false;
    queue->count++;
    return true;
}

/* Drops the first `count` records, which end at `offset`. */
static void queue_drop(struct parts_queue *queue, size_t count, uint64_t offset) {
    queue->count -= count;
    queue->offset = queue->count > 0 ? offset : 0;
    if (queue->count == 0)
        spool_clear(&queue->spool);
}

bool query_backlog_add(struct query_backlog *backlog, struct slice parts, struct error *err) {
    return queue_add(&backlog->rows, parts, err);
}

static bool keep_key(void *context, const struct slice *cells, struct error *err) {
    struct marking *marking = context;
    const struct watch_link *link = marking->link;
    marking->parts.length = 0;
    for (size_t i = 0; i < link->key_cell_count; i++) {
        if (cells[link->key_cells[i]].data == NULL)
            return true;
        parts_join(&cells[link->key_cells[i]], 1, &marking->parts);
    }
    return queue_add(marking->keys, buffer_slice(&marking->parts), err);
}

bool query_backlog_run(struct query_backlog *backlog, const struct watch_link *link,
                       struct postgres *pg, struct error *err) {
    const size_t batch = MAX(backlog->batch, FIRST_BATCH), count = MIN(backlog->rows.count, batch);
    struct arrays arrays = {.count = link->column_count};
    uint64_t offset = backlog->rows.offset;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        struct slice parts;
        if ((ok = spool_read(&backlog->rows.spool, &offset, &parts, err)))
            arrays_add(&arrays, parts);
    }
    const char *params[TEMPLATE_MAX_NAMES];
    arrays_close(&arrays, params);
    struct marking marking = {link, &backlog->keys, {0}};
    struct pg_query query = {.sql = link->query.body,
                             .params = params,
                             .param_count = link->column_count,
                             .cell_count = link->query.description.columns.count,
                             .on_row = keep_key,
                             .context = &marking};
    ok = ok && pg_run(pg, &query, err);
    arrays_free(&arrays);
    buffer_free(&marking.parts);
    if (!ok)
        return error_is_about_query(err, &query) &&
               failure_in(err, "%s: watch.query for %s", link->owner, link->table.sql);
    backlog->batch = MIN(MIN(batch * 4, LARGEST_BATCH), count * MARKS_WANTED / (query.rows + 1));
    queue_drop(&backlog->rows, count, offset);
    return true;
}

bool query_backlog_mark(struct query_backlog *backlog, const struct watch_link *link,
                        struct pending *marks, size_t *room, struct error *err) {
    size_t count = 0;
    uint64_t offset = backlog->keys.offset;
    for (; count < backlog->keys.count && offset - backlog->keys.offset < *room; count++) {
        struct slice parts;
        if (!spool_read(&backlog->keys.spool, &offset, &parts, err))
            return false;
        pending_add(marks, (struct mark){link->target, parts});
    }
    *room -= MIN(*room, offset - backlog->keys.offset);
    queue_drop(&backlog->keys, count, offset);
    return true;
}

void query_backlog_free(struct query_backlog *backlog) {
    spool_free(&backlog->rows.spool);
    spool_free(&backlog->keys.spool);
}
