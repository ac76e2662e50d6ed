#include "source/split_range.h"

#include "source/row_item.h"

enum { ROWS_A_TIMING = 16 };

static void on_start(void *context) {
    struct range *range = context;
    groups_clear(&range->groups);
    spool_clear(&range->items);
    range->count = 0;
    range->heard_at = NAN;
}

static bool keep(void *context, const struct item *item, struct error *err) {
    struct range *range = context;
    range->count++;
    return item_store(&range->items, item, err);
}

static bool on_row(void *context, const struct slice *cells, struct error *err) {
    struct range *range = context;
    const struct item item = row_item(range->source, cells);
    if (range->query.rows % ROWS_A_TIMING == 1)
        range->heard_at = clock_now();
    const bool ok =
        value_takes_many_rows(&range->source->tier->value) && item.key.length > 0
            ? groups_add(&range->groups, groups_open(&range->groups, item.key), &item, err)
            : keep(range, &item, err);
    buffer_reset(&range->source->scratch);
    return ok;
}

bool range_start(struct range *range, struct error *err) {
    range->query = (struct pg_query){.mode = PG_COPY,
                                     .sql = buffer_text(&range->sql),
                                     .cell_count = range->source->cell_count,
                                     .avoids_jit = true,
                                     .on_start = on_start,
                                     .on_row = on_row,
                                     .context = range};
    return pg_start(range->source->session->pg, &range->query, err);
}

bool range_finish(struct range *range, struct error *err) {
    struct source *source = range->source;
    const bool waits = range->query.state != PG_DONE;
    bool ok = pg_finish(source->session->pg, &range->query, err) ||
              source_failure(source, &range->query, err);
    if (waits)
        range->heard_at = clock_now();
    for (size_t i = 0; ok && i < range->groups.count; i++)
        ok = groups_emit(&range->groups, i, source, keep, range, err);
    return ok;
}

void range_free(struct range *range) {
    if (range->source->session->pg != NULL)
        pg_abandon(range->source->session->pg, &range->query);
    buffer_free(&range->sql);
    groups_free(&range->groups);
    spool_free(&range->items);
}
