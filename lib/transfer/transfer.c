#include "transfer/transfer.h"

#include "base/log.h"
#include "source/ranges.h"
#include "transfer/counts.h"

/* What happens to an item between its source and the accounts: an entry with no row may get an
 * empty list, and a row may go through value.command. */

static bool uses_command(const struct flow *flow) {
    return flow->source->command != NULL && !flow->transfer->sink.needs_only_keys;
}

/* Fails with ERROR_PLAN if the flow needs a command that cannot be run. */
static bool delivery_check(const struct flow *flow, struct error *err) {
    return !uses_command(flow) || value_command_check(flow->source->command, err);
}

static void delivery_begin(struct flow *flow) {
    if (uses_command(flow))
        value_command_begin(flow->source->command, &flow->transfer->session->loop, accounts_deliver,
                            flow);
}

static bool pass_on(struct flow *flow, const struct item *item, struct error *err) {
    return uses_command(flow) ? value_command_add(flow->source->command, item, err)
                              : accounts_deliver(flow, item, err);
}

/* `context` is the flow. The item is counted by the time that delivery_flush returns. Empty lists
 * wait for the last pass, as markers do, so that the tier is judged first. */
static bool delivery_add(void *context, const struct item *item, struct error *err) {
    struct flow *flow = context;
    const struct source *source = flow->source;
    if (!flow->is_marking || item->kind != ITEM_MISSING || !source_fills_empty_lists(source))
        return pass_on(flow, item, err);
    struct item empty = *item;
    empty.kind = source->empty_list.kind;
    empty.value = source->empty_list.value;
    empty.row_digest = DIGEST_OF_NO_ROW;
    return pass_on(flow, &empty, err);
}

static bool delivery_flush(struct flow *flow, struct error *err) {
    return !uses_command(flow) || value_command_flush(flow->source->command, err);
}

static void delivery_end(struct flow *flow) {
    if (uses_command(flow))
        value_command_end(flow->source->command);
}

/* Moves a flow's items to the sink, one page at a time. */

static inline bool flow_relies_on_headcount(const struct flow *flow) {
    return flow->source->headcount.is_taken && !flow->result->tally.is_known;
}

static inline uint64_t flow_expected_size(const struct flow *flow) {
    return MAX(flow_size(flow), flow_relies_on_headcount(flow) ? flow->source->headcount.rows : 0);
}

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

/* The items a second that the rate limits let through, or NEVER. */
static double flow_pace(const struct flow *flow) {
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

/* Takes items until the page is full, or the flow has reached position `end`. */
static bool pages_fill(struct flow *flow, struct spool *items, uint64_t end, struct error *err) {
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

/* Hands on the page that was filled. `lookup` is NULL unless its items are entries to look up. */
static bool pages_move(struct flow *flow, struct lookup *lookup, struct error *err) {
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

/* Fills and moves pages until `items` ends, or the flow has reached position `end`. */
static bool pages_move_stored(struct flow *flow, struct spool *items, uint64_t end,
                              struct error *err) {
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

void transfer_open(struct transfer *transfer, struct session *session,
                   const struct sources *sources, struct tier_result *results, struct sink sink) {
    const struct transfer_settings settings = {session->options->shard, SESSION_PACERS(session),
                                               .random = &session->random};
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
    for (size_t i = 0; i < transfer->flow_count; i++) {
        spool_free(&transfer->flows[i].missing);
        key_set_free(&transfer->flows[i].values);
    }
    free(transfer->flows);
    key_set_free(&transfer->claims);
    page_free(&transfer->page);
    *transfer = (struct transfer){0};
}

bool flow_count(struct flow *flow, struct error *err) {
    struct tally *tally = &flow->result->tally;
    if (tally->is_known || source_reads_ranges(flow->source))
        return true;
    tally->is_known = source_count(flow->source, err);
    tally->planned = tally->is_known ? flow_size(flow) : 0;
    flow->result->failed = !tally->is_known && err->kind != ERROR_INTERRUPTED;
    return tally->is_known;
}

void transfer_plan_unread(struct transfer *transfer) {
    for (size_t i = 0; i < transfer->flow_count; i++) {
        const struct flow *flow = &transfer->flows[i];
        struct tally *tally = &flow->result->tally;
        if (flow_relies_on_headcount(flow)) {
            tally->planned = MAX(tally->planned, flow_expected_size(flow));
            tally->is_known = true;
        }
    }
}

bool transfer_count(struct transfer *transfer, uint64_t *total, struct error *err) {
    *total = 0;
    for (size_t i = 0; i < transfer->flow_count; i++) {
        struct flow *flow = &transfer->flows[i];
        if (!flow_relies_on_headcount(flow) && !flow_count(flow, err))
            return false;
        *total += flow_expected_size(flow);
    }
    return true;
}

static bool take_streamed(void *context, struct error *err) {
    struct flow *flow = context;
    return pages_fill(flow, &flow->source->items, flow->end, err);
}

static bool move_streamed(void *context, struct error *err) {
    return pages_move(context, NULL, err);
}

static bool restart_streamed(void *context, struct error *err) {
    struct flow *flow = context;
    if (!delivery_flush(flow, err))
        return false;
    flow->position = 0;
    accounts_restart(flow);
    return true;
}

/* Each range ends as a tier does, so it is rechecked by itself. The last one makes the tally known.
 */
static bool move_ranges(struct flow *flow, uint64_t end, struct error *err) {
    struct transfer *transfer = flow->transfer;
    struct source *source = flow->source;
    const struct sink *sink = &transfer->sink;
    if (transfer->settings.samples_ranges) {
        flow->result->tally.is_known =
            pages_move_stored(flow, &source_sample(source)->items, end, err);
        return flow->result->tally.is_known;
    }
    if (flow->position == 0)
        split_rewind(source);
    while (flow->position < end && !split_has_ended(source)) {
        flow->offset = 0;
        if (!split_advance(source, end - flow->position, flow_pace(flow), err) ||
            !pages_move_stored(flow, &source->items, UINT64_MAX, err) ||
            (sink->end_tier != NULL && !sink->end_tier(sink->context, flow, err)))
            return false;
        if (!split_keeps_names_apart(source))
            continue;
        key_set_free(&flow->values);
        if (transfer->flow_count == 1 && !transfer->keeps_claims)
            key_set_free(&transfer->claims);
    }
    flow->result->tally.is_known = split_has_ended(source);
    return true;
}

static bool advance(struct flow *flow, uint64_t end, struct error *err) {
    struct source *source = flow->source;
    const struct sink *sink = &flow->transfer->sink;
    if (source_reads_ranges(source)) {
        const bool ok = move_ranges(flow, end, err);
        if (!ok || !flow->result->tally.is_known)
            return ok;
    } else if (!source->is_counted && source->can_stream && isinf(flow_pace(flow))) {
        const struct stream_reader reader = {&flow->offset,
                                             take_streamed,
                                             move_streamed,
                                             restart_streamed,
                                             flow,
                                             &flow->position,
                                             end};
        flow->end = end;
        delivery_begin(flow);
        const bool ok = source_stream(source, reader, err) && delivery_flush(flow, err);
        delivery_end(flow);
        if (!ok || flow->position >= end)
            return ok;
        flow->result->tally.is_known = true;
    } else {
        if (!flow_count(flow, err) || !pages_move_stored(flow, &source->items, end, err))
            return false;
        if (flow->position < flow_size(flow))
            return true;
        flow->has_skipped |= flow->offset < spool_size(&source->items);
    }
    flow->has_rows |= !source_knows_keys(source) && source->total > 0;
    flow->is_done = true;
    key_set_free(&flow->values);
    return sink->end_tier == NULL || sink->end_tier(sink->context, flow, err);
}

static bool move_markers(struct flow *flow, struct error *err) {
    const struct sink *sink = &flow->transfer->sink;
    if (spool_size(&flow->missing) == 0 || flow->is_marking)
        return true;
    flow->is_marking = true; /* each is looked up again, as its row may have come since */
    flow->offset = 0;
    return pages_move_stored(flow, &flow->missing, UINT64_MAX, err) &&
           (sink->end_tier == NULL || sink->end_tier(sink->context, flow, err));
}

static bool has_stand_in(const struct source *source) {
    return source->tier->missing.bytes.data != NULL || source_fills_empty_lists(source);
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
        known_keys += source_reads_ranges(flow->source) ? 0
                      : flow_relies_on_headcount(flow) && !flow->is_done
                          ? flow_expected_size(flow)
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
    /* A tier that has nothing to put in a row's place goes last, so that any tier's marker wins. */
    for (int is_last = 0; percent >= 100 && is_last <= 1; is_last++)
        for (struct flow *flow = transfer->flows; flow < transfer->flows + transfer->flow_count;
             flow++)
            if (has_stand_in(flow->source) != is_last && !move_markers(flow, err))
                return blame(flow, err);
    return deferred.kind == ERROR_NONE ||
           (redis_drain(transfer->session->redis, err) && failure_from(err, &deferred));
}
