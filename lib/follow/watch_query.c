#include "follow/watch_query.h"

#include "sql/lexer.h"

/* One row can stand for very many keys, so a batch is sized by what the one before it gave. */
enum { FIRST_BATCH = 16, LARGEST_BATCH = 1000, MARKS_WANTED = 10000 };

struct marking {
    const struct watch_link *link;
    watch_marker *mark;
    void *context;
    struct buffer parts;
};

bool query_backlog_add(struct query_backlog *backlog, struct slice parts, struct error *err) {
    char *record = spool_append(&backlog->rows, parts.length, err);
    if (record == NULL)
        return false;
    memcpy(record, parts.data, parts.length);
    backlog->count++;
    return true;
}

static bool mark_row(void *context, const struct slice *cells, struct error *err) {
    (void)err;
    struct marking *marking = context;
    const struct watch_link *link = marking->link;
    marking->parts.length = 0;
    for (size_t i = 0; i < link->key_cell_count; i++) {
        if (cells[link->key_cells[i]].data == NULL)
            return true;
        parts_join(&cells[link->key_cells[i]], 1, &marking->parts);
    }
    marking->mark(marking->context, link->target, buffer_slice(&marking->parts));
    return true;
}

bool query_backlog_run(struct query_backlog *backlog, const struct watch_link *link,
                       struct postgres *pg, size_t *rows, watch_marker *mark, void *context,
                       size_t *marks, struct error *err) {
    const size_t batch = MAX(backlog->batch, FIRST_BATCH), count = MIN(*rows, batch);
    struct arrays arrays = {.count = link->column_count};
    uint64_t offset = backlog->offset;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        struct slice parts;
        if ((ok = spool_read(&backlog->rows, &offset, &parts, err)))
            arrays_add(&arrays, parts);
    }
    const char *params[TEMPLATE_MAX_NAMES];
    arrays_close(&arrays, params);
    struct marking marking = {link, mark, context, {0}};
    struct pg_query query = {.sql = link->query.body,
                             .params = params,
                             .param_count = link->column_count,
                             .cell_count = link->query.description.columns.count,
                             .on_row = mark_row,
                             .context = &marking};
    ok = ok && pg_run(pg, &query, err);
    arrays_free(&arrays);
    buffer_free(&marking.parts);
    if (!ok)
        return error_is_about_query(err, &query) &&
               failure_in(err, "%s: watch.query for %s", link->owner, link->table.sql);
    *rows -= count;
    *marks += query.rows;
    backlog->batch = MIN(MIN(batch * 4, LARGEST_BATCH), count * MARKS_WANTED / (query.rows + 1));
    backlog->count -= count;
    backlog->offset = backlog->count > 0 ? offset : 0;
    if (backlog->count == 0)
        spool_clear(&backlog->rows);
    return true;
}
