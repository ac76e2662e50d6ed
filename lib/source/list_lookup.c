/* The source of a tier that has a list. It reads the entries' rows in batches, on every connection
 * at once. A batch is handed on only when its query has succeeded, so a cut-off result is never
 * mistaken for missing rows. */
#include "source/list_entries.h"
#include "source/row_groups.h"
#include "source/row_item.h"
#include "sql/lexer.h"

enum { BATCH_ENTRY_BYTES = 1 << 20, BATCH_ROW_BYTES = SPOOL_MEMORY * 3 / 4, NOTICE_DISTANCE = 4 };

struct batch {
    struct source *source;
    struct page entries;
    struct groups groups;
    struct arrays arrays;
    const char *params[TEMPLATE_MAX_NAMES];
    struct pg_query query;
};

struct lookup {
    struct source *source;
    struct pacer *row_pacer;
    item_handler *handler;
    key_notice *notice;
    void *context;
    size_t most;    /* entries in a batch */
    size_t fitting; /* entries whose rows should stay in memory, going by the last batch */
    struct item entry;
    uint64_t emitted; /* rows of `entry` */
    size_t filling, batch_count;
    struct batch batches[];
};

static void forget_rows(void *context) {
    groups_forget_rows(&((struct batch *)context)->groups);
}

static bool file_row(void *context, const struct slice *cells, struct error *err) {
    struct batch *batch = context;
    const struct item row = row_item(batch->source, cells);
    size_t number;
    const struct slice key = row.key.length > 0 ? row.key : row.parts; /* see find_case_clash */
    const bool ok =
        !groups_find(&batch->groups, key, &number) || groups_add(&batch->groups, number, &row, err);
    buffer_reset(&batch->source->scratch);
    return ok;
}

static struct lookup *lookup_open(struct source *source, struct pacers pacers,
                                  item_handler *handler, key_notice *notice, void *context) {
    const size_t count = source->session->pg_settings.connections,
                 names = source->tier->key.name_count;
    struct lookup *lookup = allocate(1, sizeof *lookup + count * sizeof(struct batch));
    *lookup = (struct lookup){
        source, pacers.rows, handler, notice, context, .fitting = SIZE_MAX, .batch_count = count};
    /* Under a rate limit batches are small, so that rows are read just before they are written. */
    lookup->most = pacer_portion(&(struct pacer){.rate = source_pace(source, pacers)},
                                 source->tier->write.batch);
    for (struct batch *batch = lookup->batches; batch < lookup->batches + count; batch++)
        *batch = (struct batch){.source = source,
                                .arrays.count = names,
                                .query = {.params = batch->params,
                                          .param_count = names,
                                          .cell_count = source->cell_count,
                                          .on_start = forget_rows,
                                          .on_row = file_row,
                                          .context = batch}};
    return lookup;
}

static void lookup_close(struct lookup *lookup) {
    for (size_t i = 0; i < lookup->batch_count; i++) {
        pg_abandon(lookup->source->session->pg, &lookup->batches[i].query);
        page_free(&lookup->batches[i].entries);
        groups_free(&lookup->batches[i].groups);
        arrays_free(&lookup->batches[i].arrays);
    }
    free(lookup);
}

static bool emit_row(void *context, const struct item *row, struct error *err) {
    struct lookup *lookup = context;
    struct item item = *row;
    item.state = lookup->entry.state;
    if (lookup->source->tier->key.lowers) /* the row's own spelling may not find it again */
        item.parts = lookup->entry.parts;
    item.earlier_rows = lookup->emitted++;
    return lookup->handler(lookup->context, &item, err);
}

static bool complete(struct lookup *lookup, struct batch *batch, struct error *err) {
    if (batch->query.state == PG_IDLE)
        return true;
    if (!pg_finish(lookup->source->session->pg, &batch->query, err))
        return source_failure(lookup->source, &batch->query, err);
    for (size_t i = 0; i < batch->entries.count; i++) {
        if (lookup->notice != NULL && i + NOTICE_DISTANCE < batch->entries.count)
            lookup->notice(lookup->context, page_item(&batch->entries, i + NOTICE_DISTANCE).key);
        lookup->entry = page_item(&batch->entries, i);
        lookup->entry.kind = ITEM_MISSING;
        lookup->emitted = 0;
        const size_t group = lookup->entry.group;
        if (groups_has_rows(&batch->groups, group)
                ? !groups_emit(&batch->groups, group, lookup->source, emit_row, lookup, err)
                : !emit_row(lookup, &lookup->entry, err))
            return false;
    }
    lookup->fitting =
        BATCH_ROW_BYTES * batch->entries.count / (spool_size(&batch->groups.rows) + 1) + 1;
    batch->query.state = PG_IDLE;
    page_clear(&batch->entries);
    groups_clear(&batch->groups);
    arrays_clear(&batch->arrays);
    return true;
}

/* Starts the batch that was being filled, and frees the next one by handing on its rows. */
static bool submit(struct lookup *lookup, struct error *err) {
    struct source *source = lookup->source;
    struct session *session = source->session;
    struct batch *batch = &lookup->batches[lookup->filling];
    if (batch->entries.count > 0) {
        arrays_close(&batch->arrays, batch->params);
        source->lookups++;
        batch->query.sql = source->sql;
        if (!session_pace(session, lookup->row_pacer, batch->groups.count, err) ||
            !pg_start(session->pg, &batch->query, err))
            return false;
    }
    lookup->filling = (lookup->filling + 1) % lookup->batch_count;
    return complete(lookup, &lookup->batches[lookup->filling], err);
}

static bool has_other_spelling(const struct batch *batch, const struct item *entry) {
    size_t group;
    if (!groups_find(&batch->groups, entry->key, &group))
        return false;
    size_t first = group;
    while (page_item(&batch->entries, first).group != group)
        first++;
    return !slice_equal(page_item(&batch->entries, first).parts, entry->parts);
}

static bool lookup_add(struct lookup *lookup, const struct item *entry, struct error *err) {
    /* A batch asks for each key once, but "Bob" may have no row while "bob" has one. */
    if (lookup->source->tier->key.lowers &&
        has_other_spelling(&lookup->batches[lookup->filling], entry) && !submit(lookup, err))
        return false;
    struct batch *batch = &lookup->batches[lookup->filling];
    const size_t known = batch->groups.count;
    struct item filed = *entry;
    filed.group = groups_open(&batch->groups, entry->key);
    if (filed.group == known) /* ask once, or a join would give each row twice */
        arrays_add(&batch->arrays, entry->parts);
    page_add(&batch->entries, &filed);
    const size_t full = MIN(lookup->most, lookup->fitting);
    return (batch->entries.count < full && batch->entries.bytes.length < BATCH_ENTRY_BYTES) ||
           submit(lookup, err);
}

static bool lookup_flush(struct lookup *lookup, struct error *err) {
    for (size_t i = 0; i < lookup->batch_count; i++)
        if (!submit(lookup, err))
            return false;
    return true;
}

static bool read_rows(struct source *source, struct spool *entries, item_handler *handler,
                      void (*restart)(void *context), void *context, struct error *err) {
    (void)restart;
    struct lookup *lookup =
        lookup_open(source, SESSION_PACERS(source->session), handler, NULL, context);
    bool ok = true;
    for (uint64_t offset = 0; ok && offset < spool_size(entries);) {
        struct item entry;
        ok = item_load(entries, &offset, &entry, err) && lookup_add(lookup, &entry, err);
    }
    ok = ok && lookup_flush(lookup, err);
    lookup_close(lookup);
    return ok;
}

static bool load(struct source *source, struct error *err) {
    return row_item_bind(source, err) && list_entries_load(source, err) &&
           spool_park(&source->items, err);
}

const struct source_kind list_source = {.has_entries = true,
                                        .load = load,
                                        .read = read_rows,
                                        .lookup_open = lookup_open,
                                        .lookup_add = lookup_add,
                                        .lookup_flush = lookup_flush,
                                        .lookup_close = lookup_close};
