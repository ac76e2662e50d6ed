#include "transfer/pages.h"

#include "base/log.h"
#include "transfer/accounts.h"
#include "transfer/delivery.h"

/* A list's pages begin with one batch, so that the hottest keys go first and at once. They grow,
 * since sorting a large page makes its lookups much cheaper. */
enum {
    PAGE_GROWTH = 4,
    LOOK_AHEAD = 32,
    LIST_PAGE_ITEMS = 256000,
    LIST_PAGE_BYTES = 6 << 20,
    ROW_PAGE_BYTES = SPOOL_MEMORY
};
static const double PACED_PAGE_SECONDS = 1;

double flow_pace(const struct flow *flow) {
    return source_pace(flow->source, flow->transfer->settings.pacers);
}

static size_t next_page_size(struct flow *flow) {
    const struct write_rule *write = &flow->source->tier->write;
    const bool holds_locks = write->rebuild_lock.key.text != NULL;
    flow->page_size = flow->page_size == 0 || holds_locks
                          ? write->batch
                          : MIN(flow->page_size * PAGE_GROWTH, LIST_PAGE_ITEMS);
    const double seconds =
        holds_locks ? fmin(PACED_PAGE_SECONDS, write->rebuild_lock.ttl / 4) : PACED_PAGE_SECONDS;
    return (size_t)fmin((double)flow->page_size, ceil(flow_pace(flow) * seconds));
}

/* Each entry that a sample passes over claims its key at once, and would wait for memory. */
static bool expect_entries(struct flow *flow, struct spool *items, struct error *err) {
    uint64_t offset = flow->offset;
    for (size_t i = 0; i < LOOK_AHEAD && spool_has_in_memory(items, offset); i++) {
        struct item entry;
        if (!item_load(items, &offset, &entry, err))
            return false;
        accounts_expect(flow, entry.key);
    }
    return true;
}

bool pages_fill(struct flow *flow, struct spool *items, uint64_t end, struct error *err) {
    struct page *page = &flow->transfer->page;
    const size_t size = next_page_size(flow);
    const size_t bytes = source_knows_keys(flow->source) ? LIST_PAGE_BYTES : ROW_PAGE_BYTES;
    const bool samples_list = source_knows_keys(flow->source) && flow->sample != UINT64_MAX;
    page_clear(page);
    if (source_knows_keys(flow->source) && size >= LIST_PAGE_ITEMS / 2)
        page_reserve(page, bytes + SPOOL_MEMORY); /* the last item goes past the limit */
    for (size_t seen = 0;
         seen < LIST_PAGE_ITEMS && page->count < size && page->bytes.length < bytes &&
         flow->position < end && flow->offset < spool_size(items);
         seen++) {
        if (samples_list && seen % LOOK_AHEAD == 0 && !expect_entries(flow, items, err))
            return false;
        struct item item;
        if (!item_load(items, &flow->offset, &item, err))
            return false;
        if (!accounts_admit(flow, &item))
            continue;
        page_add(page, &item);
        if (item.kind == ITEM_VALUE)
            accounts_expect(flow, item.key);
    }
    spool_trim(items);
    return true;
}

static void show_progress(const struct transfer *transfer) {
    uint64_t planned = 0, pending = 0;
    bool is_known = true;
    for (size_t i = 0; i < transfer->flow_count; i++) {
        const struct flow *flow = &transfer->flows[i];
        const struct tally *tally = &flow->result->tally;
        const uint64_t unread =
            flow_relies_on_headcount(flow) ? flow_expected_size(flow) - flow->position : 0;
        planned += tally->planned + unread;
        pending += tally_pending(tally) + unread;
        is_known &= tally->is_known || flow_relies_on_headcount(flow);
    }
    if (transfer->sink.label != NULL)
        log_progress(transfer->sink.label, planned - pending, is_known ? planned : 0);
}

static bool move_item(struct flow *flow, const struct item *item, struct lookup *lookup,
                      struct error *err) {
    const struct transfer *transfer = flow->transfer;
    if (lookup != NULL && item->kind == ITEM_ENTRY && item->state != KEY_LEFT)
        return source_lookup_add(flow->source, lookup, item, err);
    /* One statement cannot be slowed without keeping its transaction open, so its rows are
     * read at once and released at the limit's pace. */
    return (source_knows_keys(flow->source) || item->state == KEY_LEFT ||
            session_pace(transfer->session, transfer->settings.pacers.rows, 1, err)) &&
           delivery_add(flow, item, err);
}

static bool needs_page_ends(const struct flow *flow) {
    const struct write_rule *write = &flow->source->tier->write;
    return flow->transfer->sink.end_page != NULL &&
           (write->recheck || write->rebuild_lock.key.text != NULL);
}

static bool end_page(struct flow *flow, struct lookup *lookup, struct error *err) {
    const struct sink *sink = &flow->transfer->sink;
    const bool ok = (lookup == NULL || source_lookup_flush(flow->source, lookup, err)) &&
                    delivery_flush(flow, err) && sink->end_page(sink->context, flow, err);
    flow->wants_page_end = false;
    return ok;
}

bool pages_move(struct flow *flow, struct lookup *lookup, struct error *err) {
    struct transfer *transfer = flow->transfer;
    const struct sink *sink = &transfer->sink;
    const struct source *source = flow->source;
    const struct write_rule *write = &source->tier->write;
    struct page *page = &transfer->page;
    if (lookup != NULL && page->count > write->batch)
        page_sort(page, source->form->is_integer[0]);
    if (sink->screen != NULL && !sink->screen(sink->context, flow, page, err))
        return false;
    const size_t progress_every = (size_t)fmin(1024, ceil(flow_pace(flow) / 20));
    /* Rebuild locks are taken for a whole page, so theirs must not end early. */
    const bool ends_in_parts = needs_page_ends(flow) && write->rebuild_lock.key.text == NULL;
    for (size_t i = 0; i < page->count; i++) {
        if (ends_in_parts && flow->wants_page_end && !end_page(flow, lookup, err))
            return false;
        const struct item item = page_item(page, i);
        if (!move_item(flow, &item, lookup, err))
            return false;
        if (i % progress_every == 0)
            show_progress(transfer);
    }
    page_clear(page); /* a very large value must not wait there while rows are read */
    return needs_page_ends(flow) ? end_page(flow, lookup, err)
                                 : loop_wait(&transfer->session->loop, 0, err);
}

bool pages_move_stored(struct flow *flow, struct spool *items, uint64_t end, struct error *err) {
    struct lookup *lookup = NULL;
    if (source_knows_keys(flow->source) && !flow->transfer->sink.needs_only_keys)
        lookup = source_lookup_open(flow->source, flow->transfer->settings.pacers, delivery_add,
                                    accounts_expect, flow);
    delivery_begin(flow);
    bool ok = true;
    while (ok && flow->position < end && flow->offset < spool_size(items))
        ok = pages_fill(flow, items, end, err) && pages_move(flow, lookup, err);
    ok = ok && (lookup == NULL || source_lookup_flush(flow->source, lookup, err)) &&
         delivery_flush(flow, err);
    delivery_end(flow);
    if (lookup != NULL)
        source_lookup_close(flow->source, lookup);
    return ok && spool_park(items, err);
}
