#include "transfer/transfer.h"

#include "base/log.h"
#include "transfer/accounts.h"
#include "transfer/delivery.h"

/* A list's pages begin with one batch, so that the hottest keys go first and at once. They grow,
 * since sorting a large page makes its lookups much cheaper. */
enum {
    PAGE_GROWTH = 4,
    LIST_PAGE_ITEMS = 128000,
    LIST_PAGE_BYTES = 6 << 20,
    ROW_PAGE_BYTES = SPOOL_MEMORY
};
static const double PACED_PAGE_SECONDS = 1;

void transfer_open(struct transfer *transfer, struct session *session,
                   const struct sources *sources, struct tier_result *results, struct sink sink) {
    const struct transfer_settings settings = {session->options->shard, SESSION_PACERS(session),
                                               &session->random};
    *transfer =
        (struct transfer){session, sink, settings, allocate(sources->count, sizeof(struct flow)),
                          .flow_count = sources->count};
    for (size_t i = 0; i < sources->count; i++) {
        struct source *source = &sources->at[i];
        results[i].tally = (struct tally){.planned = source->is_counted ? source->count : 0,
                                          .is_known = source->is_counted};
        transfer->flows[i] = (struct flow){transfer, i, source, &results[i], .sample = UINT64_MAX};
    }
}

void transfer_close(struct transfer *transfer) {
    for (size_t i = 0; i < transfer->flow_count; i++)
        spool_free(&transfer->flows[i].missing);
    free(transfer->flows);
    key_set_free(&transfer->claims);
    page_free(&transfer->page);
    *transfer = (struct transfer){0};
}

bool flow_count(struct flow *flow, struct error *err) {
    struct tally *tally = &flow->result->tally;
    if (tally->is_known)
        return true;
    tally->is_known = source_count(flow->source, err);
    tally->planned = tally->is_known ? flow_size(flow) : 0;
    flow->result->failed = !tally->is_known && err->kind != ERROR_INTERRUPTED;
    return tally->is_known;
}

static bool relies_on_headcount(const struct flow *flow) {
    return flow->source->headcount.is_taken && !flow->result->tally.is_known;
}

static uint64_t expected_size(const struct flow *flow) {
    return MAX(flow_size(flow), relies_on_headcount(flow) ? flow->source->headcount.rows : 0);
}

void transfer_plan_unread(struct transfer *transfer) {
    for (size_t i = 0; i < transfer->flow_count; i++) {
        const struct flow *flow = &transfer->flows[i];
        struct tally *tally = &flow->result->tally;
        if (relies_on_headcount(flow)) {
            tally->planned = MAX(tally->planned, expected_size(flow));
            tally->is_known = true;
        }
    }
}

bool transfer_count(struct transfer *transfer, uint64_t *total, struct error *err) {
    *total = 0;
    for (size_t i = 0; i < transfer->flow_count; i++) {
        struct flow *flow = &transfer->flows[i];
        if (!relies_on_headcount(flow) && !flow_count(flow, err))
            return false;
        *total += expected_size(flow);
    }
    return true;
}

static double pace_of(const struct flow *flow) {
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
    return (size_t)fmin((double)flow->page_size, ceil(pace_of(flow) * seconds));
}

/* Takes items until the page is full, or the flow has reached position `end`. */
static bool fill_page(struct flow *flow, struct spool *items, uint64_t end, struct error *err) {
    struct page *page = &flow->transfer->page;
    const size_t size = next_page_size(flow);
    const size_t bytes = flow->source->kind->has_entries ? LIST_PAGE_BYTES : ROW_PAGE_BYTES;
    page_clear(page);
    for (size_t seen = 0;
         seen < LIST_PAGE_ITEMS && page->count < size && page->bytes.length < bytes &&
         flow->position < end && flow->offset < spool_size(items);
         seen++) {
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
            relies_on_headcount(flow) ? expected_size(flow) - flow->position : 0;
        planned += tally->planned + unread;
        pending += tally_pending(tally) + unread;
        is_known &= tally->is_known || relies_on_headcount(flow);
    }
    if (transfer->sink.label != NULL)
        log_progress(transfer->sink.label, planned - pending, is_known ? planned : 0);
}

static bool move_item(struct flow *flow, const struct item *item, struct lookup *lookup,
                      struct error *err) {
    const struct transfer *transfer = flow->transfer;
    if (lookup != NULL && item->kind == ITEM_ENTRY && item->state != KEY_LEFT)
        return flow->source->kind->lookup_add(lookup, item, err);
    /* One statement cannot be slowed without keeping its transaction open, so its rows are
     * read at once and released at the limit's pace. */
    return (flow->source->kind->has_entries || item->state == KEY_LEFT ||
            session_pace(transfer->session, transfer->settings.pacers.rows, 1, err)) &&
           delivery_add(flow, item, err);
}

static bool move_page(struct flow *flow, struct lookup *lookup, struct error *err) {
    struct transfer *transfer = flow->transfer;
    const struct sink *sink = &transfer->sink;
    const struct source *source = flow->source;
    const struct write_rule *write = &source->tier->write;
    struct page *page = &transfer->page;
    if (lookup != NULL && page->count > write->batch)
        page_sort(page, source->form->is_integer[0]);
    if (sink->screen != NULL && !sink->screen(sink->context, flow, page, err))
        return false;
    const size_t progress_every = (size_t)fmin(1024, ceil(pace_of(flow) / 20));
    for (size_t i = 0; i < page->count; i++) {
        const struct item item = page_item(page, i);
        if (!move_item(flow, &item, lookup, err))
            return false;
        if (i % progress_every == 0)
            show_progress(transfer);
    }
    page_clear(page); /* a very large value must not wait there while rows are read */
    if (sink->end_page == NULL || (!write->recheck && write->rebuild_lock.key.text == NULL))
        return loop_wait(&transfer->session->loop, 0, err);
    return (lookup == NULL || source->kind->lookup_flush(lookup, err)) &&
           delivery_flush(flow, err) && sink->end_page(sink->context, flow, err);
}

static bool move_stored(struct flow *flow, struct spool *items, uint64_t end, struct error *err) {
    const struct source_kind *kind = flow->source->kind;
    struct lookup *lookup = NULL;
    if (kind->has_entries && !flow->transfer->sink.needs_only_keys)
        lookup = kind->lookup_open(flow->source, flow->transfer->settings.pacers, delivery_add,
                                   accounts_expect, flow);
    delivery_begin(flow);
    bool ok = true;
    while (ok && flow->position < end && flow->offset < spool_size(items))
        ok = fill_page(flow, items, end, err) && move_page(flow, lookup, err);
    ok = ok && (lookup == NULL || kind->lookup_flush(lookup, err)) && delivery_flush(flow, err);
    delivery_end(flow);
    if (lookup != NULL)
        kind->lookup_close(lookup);
    return ok && spool_park(items, err);
}

static bool take_streamed(void *context, struct error *err) {
    struct flow *flow = context;
    return fill_page(flow, &flow->source->items, flow->end, err);
}

static bool move_streamed(void *context, struct error *err) {
    return move_page(context, NULL, err);
}

static bool restart_streamed(void *context, struct error *err) {
    struct flow *flow = context;
    if (!delivery_flush(flow, err))
        return false;
    flow->position = 0;
    accounts_restart(flow);
    return true;
}

static bool advance(struct flow *flow, uint64_t end, struct error *err) {
    struct source *source = flow->source;
    const struct sink *sink = &flow->transfer->sink;
    if (!source->is_counted && source->can_stream && isinf(pace_of(flow))) {
        const struct stream_reader reader = {&flow->offset,
                                             take_streamed,
                                             move_streamed,
                                             restart_streamed,
                                             flow,
                                             &flow->position,
                                             end};
        flow->end = end;
        delivery_begin(flow);
        const bool ok = source->kind->stream(source, reader, err) && delivery_flush(flow, err);
        delivery_end(flow);
        if (!ok || flow->position >= end)
            return ok;
        flow->result->tally.is_known = true;
    } else {
        if (!flow_count(flow, err) || !move_stored(flow, &source->items, end, err))
            return false;
        if (flow->position < flow_size(flow))
            return true;
        flow->has_skipped |= flow->offset < spool_size(&source->items);
    }
    flow->has_rows |= !source->kind->has_entries && source->total > 0;
    flow->is_done = true;
    return sink->end_tier == NULL || sink->end_tier(sink->context, flow, err);
}

static bool move_markers(struct flow *flow, struct error *err) {
    const struct sink *sink = &flow->transfer->sink;
    if (spool_size(&flow->missing) == 0 || flow->is_marking)
        return true;
    flow->is_marking = true; /* each is looked up again, as its row may have come since */
    flow->offset = 0;
    return move_stored(flow, &flow->missing, UINT64_MAX, err) &&
           (sink->end_tier == NULL || sink->end_tier(sink->context, flow, err));
}

static bool blame(const struct flow *flow, const struct error *err) {
    flow->result->failed = err->kind != ERROR_INTERRUPTED;
    return false;
}

static bool judge(struct flow *flow, struct error *deferred, struct error *err) {
    const struct sink *sink = &flow->transfer->sink;
    if (sink->judge_tier == NULL || sink->judge_tier(flow, err))
        return true;
    if (err->kind != ERROR_BLOCKED || !sink->defers_verdicts)
        return false;
    flow->result->failed = true;
    spool_clear(&flow->missing); /* write no markers, as the database may be the wrong one */
    if (deferred->kind == ERROR_NONE)
        *deferred = *err;
    return true;
}

bool transfer_until(struct transfer *transfer, double percent, struct error *err) {
    for (size_t i = 0; i < transfer->flow_count; i++)
        if (!delivery_check(&transfer->flows[i], err))
            return blame(&transfer->flows[i], err);
    uint64_t left = UINT64_MAX;
    if (percent < 100) {
        if (!transfer_count(transfer, &left, err))
            return false;
        left = (uint64_t)ceil((double)left * percent / 100 - 1e-9);
    }
    struct error deferred = {0};
    uint64_t known_keys = 0;
    for (const struct flow *flow = transfer->flows; flow < transfer->flows + transfer->flow_count;
         flow++)
        known_keys += relies_on_headcount(flow) && !flow->is_done ? expected_size(flow)
                                                                  : flow->result->tally.planned;
    key_set_reserve(&transfer->claims, known_keys);
    for (struct flow *flow = transfer->flows; flow < transfer->flows + transfer->flow_count;
         flow++) {
        if (!flow->is_done &&
            !(advance(flow, left, err) && (!flow->is_done || judge(flow, &deferred, err))))
            return blame(flow, err);
        if (!flow->is_done)
            break;
        left -= MIN(left, flow->position);
    }
    for (size_t i = 0; percent >= 100 && i < transfer->flow_count; i++)
        if (!move_markers(&transfer->flows[i], err))
            return blame(&transfer->flows[i], err);
    return deferred.kind == ERROR_NONE ||
           (redis_drain(transfer->session->redis, err) && failure_from(err, &deferred));
}
