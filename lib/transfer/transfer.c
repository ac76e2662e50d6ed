#include "transfer/transfer.h"

#include "base/log.h"
#include "source/query.h"
#include "source/ranges.h"

static bool pass_on(struct tier_progress *progress, const struct item *item, struct error *err) {
    return progress->command != NULL ? value_command_add(progress->command, item, err)
                                     : counts_deliver(progress, item, err);
}

/* `context` is the tier's progress. The item is counted once value.command has been flushed.
 * Empty lists wait for the last pass, as markers do, so that the tier is judged first. */
static bool deliver(void *context, const struct item *item, struct error *err) {
    struct tier_progress *progress = context;
    const struct source *source = progress->source;
    if (!progress->is_marking || item->kind != ITEM_MISSING || !source_fills_empty_lists(source))
        return pass_on(progress, item, err);
    struct item empty = *item;
    empty.kind = source->empty_list.kind;
    empty.value = source->empty_list.value;
    empty.row_digest = DIGEST_OF_NO_ROW;
    return pass_on(progress, &empty, err);
}

static inline bool progress_relies_on_row_count(const struct tier_progress *progress) {
    return progress->source->row_count.is_taken && !progress->result->tally.is_known;
}

static inline uint64_t progress_expected_size(const struct tier_progress *progress) {
    return MAX(progress_size(progress),
               progress_relies_on_row_count(progress) ? progress->source->row_count.rows : 0);
}

/* A list's pages begin with one batch, so that the hottest keys go first and at once. They grow,
 * since sorting a large page makes its lookups much cheaper. */
enum {
    PAGE_GROWTH = 4,
    LIST_PAGE_ITEMS = 256000,
    LIST_PAGE_BYTES = 4 << 20,
    ROW_PAGE_BYTES = SPOOL_MEMORY
};
static const double PACED_PAGE_SECONDS = 1;

/* The items a second that the rate limits let through, or NEVER. */
static double progress_pace(const struct tier_progress *progress) {
    return source_pace(progress->source, progress->transfer->settings.pacers);
}

static size_t next_page_size(struct tier_progress *progress) {
    const struct write_rule *write = &progress->source->tier->write;
    const bool holds_locks = write->rebuild_lock.key.text != NULL;
    progress->page_size = progress->page_size == 0 || holds_locks
                              ? write->batch
                              : MIN(progress->page_size * PAGE_GROWTH, LIST_PAGE_ITEMS);
    const double seconds =
        holds_locks ? fmin(PACED_PAGE_SECONDS, write->rebuild_lock.ttl / 4) : PACED_PAGE_SECONDS;
    return (size_t)fmin((double)progress->page_size, ceil(progress_pace(progress) * seconds));
}

/* Takes items until the page is full, or the tier has reached position `end`. */
static bool pages_fill(struct tier_progress *progress, struct spool *items, uint64_t end,
                       struct error *err) {
    struct page *page = &progress->transfer->page;
    const size_t size = next_page_size(progress);
    const size_t bytes = source_knows_keys(progress->source) ? LIST_PAGE_BYTES : ROW_PAGE_BYTES;
    page_clear(page);
    for (size_t seen = 0;
         seen < LIST_PAGE_ITEMS && page->count < size && page->bytes.length < bytes &&
         progress->position < end && progress->offset < spool_size(items);
         seen++) {
        struct item item;
        if (!item_load(items, &progress->offset, &item, err))
            return false;
        if (counts_admit(progress, &item))
            page_add(page, &item);
    }
    spool_trim(items);
    return true;
}

static void show_progress(const struct transfer *transfer) {
    uint64_t planned = 0, pending = 0;
    bool is_known = true;
    FOR_EACH (progress, transfer->tiers, transfer->tier_count) {
        const struct tally *tally = &progress->result->tally;
        const uint64_t unread = progress_relies_on_row_count(progress)
                                    ? progress_expected_size(progress) - progress->position
                                    : 0;
        planned += tally->planned + unread;
        pending += tally_pending(tally) + unread;
        is_known &= tally->is_known || progress_relies_on_row_count(progress);
    }
    if (transfer->sink.label != NULL)
        log_progress(transfer->sink.label, planned - pending, is_known ? planned : 0);
}

static bool move_item(struct tier_progress *progress, const struct item *item,
                      struct lookup *lookup, struct error *err) {
    const struct transfer *transfer = progress->transfer;
    if (lookup != NULL && item->kind == ITEM_ENTRY && item->state != KEY_LEFT)
        return lookup_add(lookup, item, err);
    /* One statement cannot be slowed without keeping its transaction open, so its rows are
     * read at once and released at the limit's pace. */
    return (source_knows_keys(progress->source) || item->state == KEY_LEFT ||
            session_pace(transfer->session, transfer->settings.pacers.rows, 1, err)) &&
           deliver(progress, item, err);
}

static bool needs_page_ends(const struct tier_progress *progress) {
    const struct write_rule *write = &progress->source->tier->write;
    return progress->transfer->sink.end_page != NULL &&
           (write->recheck || write->rebuild_lock.key.text != NULL);
}

static bool end_page(struct tier_progress *progress, struct lookup *lookup, struct error *err) {
    const struct sink *sink = &progress->transfer->sink;
    const bool ok = (lookup == NULL || lookup_flush(lookup, err)) &&
                    value_command_flush(progress->command, err) &&
                    sink->end_page(sink->context, progress, err);
    progress->wants_page_end = false;
    return ok;
}

/* Hands on the page that was filled. `lookup` is NULL unless its items are entries to look up. */
static bool pages_move(struct tier_progress *progress, struct lookup *lookup, struct error *err) {
    struct transfer *transfer = progress->transfer;
    const struct sink *sink = &transfer->sink;
    const struct source *source = progress->source;
    const struct write_rule *write = &source->tier->write;
    struct page *page = &transfer->page;
    if (lookup != NULL && page->count > write->batch)
        page_sort(page, source->form->is_integer[0]);
    if (sink->screen != NULL && !sink->screen(sink->context, progress, page, err))
        return false;
    const size_t progress_every = (size_t)fmin(1024, ceil(progress_pace(progress) / 20));
    /* Rebuild locks are taken for a whole page, so theirs must not end early. */
    const bool ends_in_parts = needs_page_ends(progress) && write->rebuild_lock.key.text == NULL;
    for (size_t i = 0; i < page->count; i++) {
        if (ends_in_parts && progress->wants_page_end && !end_page(progress, lookup, err))
            return false;
        const struct item item = page_item(page, i);
        if (!move_item(progress, &item, lookup, err))
            return false;
        if (i % progress_every == 0)
            show_progress(transfer);
    }
    page_clear(page); /* a very large value must not wait there while rows are read */
    return needs_page_ends(progress) ? end_page(progress, lookup, err)
                                     : loop_wait(&transfer->session->loop, 0, err);
}

/* Fills and moves pages until `items` ends, or the tier has reached position `end`. */
static bool pages_move_stored(struct tier_progress *progress, struct spool *items, uint64_t end,
                              struct error *err) {
    struct lookup *lookup = NULL;
    if (source_knows_keys(progress->source) && !progress->transfer->sink.needs_only_keys)
        lookup = lookup_open((struct lookup){progress->source, progress->transfer->settings.pacers,
                                             deliver, progress});
    value_command_begin(progress->command, &progress->source->session->loop, counts_deliver,
                        progress);
    bool ok = true;
    while (ok && progress->position < end && progress->offset < spool_size(items))
        ok = pages_fill(progress, items, end, err) && pages_move(progress, lookup, err);
    ok = ok && (lookup == NULL || lookup_flush(lookup, err)) &&
         value_command_flush(progress->command, err);
    value_command_end(progress->command);
    if (lookup != NULL)
        lookup_close(lookup);
    return ok && spool_park(items, err);
}

void transfer_open(struct transfer *transfer, struct session *session,
                   const struct sources *sources, struct tier_result *results, struct sink sink) {
    const struct transfer_settings settings = {session->options->shard, SESSION_PACERS(session),
                                               .random = &session->random};
    *transfer = (struct transfer){session, sink, settings,
                                  allocate(sources->count, sizeof(struct tier_progress)),
                                  .tier_count = sources->count};
    for (size_t i = 0; i < sources->count; i++) {
        struct source *source = &sources->at[i];
        results[i].tally = (struct tally){.planned = source->is_counted ? source->count : 0,
                                          .is_known = source->is_counted};
        transfer->tiers[i] = (struct tier_progress){transfer,
                                                    i,
                                                    source,
                                                    &results[i],
                                                    sink.needs_only_keys ? NULL : source->command,
                                                    .sample = UINT64_MAX,
                                                    .is_done = source->is_idle};
    }
}

void transfer_close(struct transfer *transfer) {
    for (size_t i = 0; i < transfer->tier_count; i++) {
        spool_free(&transfer->tiers[i].missing);
        key_set_free(&transfer->tiers[i].values);
    }
    free(transfer->tiers);
    key_set_free(&transfer->named_keys);
    page_free(&transfer->page);
    *transfer = (struct transfer){0};
}

bool progress_count_rows(struct tier_progress *progress, struct error *err) {
    struct tally *tally = &progress->result->tally;
    if (tally->is_known || source_reads_ranges(progress->source))
        return true;
    tally->is_known = source_count(progress->source, err);
    tally->planned = tally->is_known ? progress_size(progress) : 0;
    progress->result->failed = !tally->is_known && err->kind != ERROR_INTERRUPTED;
    return tally->is_known;
}

void transfer_plan_unread(struct transfer *transfer) {
    FOR_EACH (progress, transfer->tiers, transfer->tier_count) {
        struct tally *tally = &progress->result->tally;
        if (progress_relies_on_row_count(progress)) {
            tally->planned = MAX(tally->planned, progress_expected_size(progress));
            tally->is_known = true;
        }
    }
}

bool transfer_count(struct transfer *transfer, uint64_t *total, struct error *err) {
    *total = 0;
    FOR_EACH (progress, transfer->tiers, transfer->tier_count) {
        if (!progress_relies_on_row_count(progress) && !progress_count_rows(progress, err))
            return false;
        *total += progress_expected_size(progress);
    }
    return true;
}

/* Moves a query's rows while it runs, until it ends or the tier has reached position `end`. In that
 * case it stays open: a gate that waits is a stall like any other. */
static bool move_stream(struct tier_progress *progress, uint64_t end, struct error *err) {
    struct source *source = progress->source;
    bool ok = true, restarted;
    value_command_begin(progress->command, &progress->source->session->loop, counts_deliver,
                        progress);
    while (ok && progress->position < end &&
           (ok = query_rows_await(source, &progress->offset, &restarted, err))) {
        if (restarted && (ok = value_command_flush(progress->command, err))) {
            progress->position = 0;
            counts_restart(progress);
        }
        if (!ok || progress->offset == spool_size(&source->items))
            break;
        ok = pages_fill(progress, &source->items, end, err);
        query_rows_release(source, &progress->offset);
        ok = ok && pages_move(progress, NULL, err);
    }
    if (!ok || progress->position < end) {
        query_rows_stop(source);
        spool_free(&source->items);
    }
    ok = ok && value_command_flush(progress->command, err);
    value_command_end(progress->command);
    return ok;
}

/* Each range ends as a tier does, so it is rechecked by itself. The last one makes the tally known.
 */
static bool move_ranges(struct tier_progress *progress, uint64_t end, struct error *err) {
    struct transfer *transfer = progress->transfer;
    struct source *source = progress->source;
    const struct sink *sink = &transfer->sink;
    if (transfer->settings.samples_ranges) {
        progress->result->tally.is_known =
            pages_move_stored(progress, &source->sample->items, end, err);
        return progress->result->tally.is_known;
    }
    if (progress->position == 0)
        split_rewind(source);
    while (progress->position < end && !split_has_ended(source)) {
        progress->offset = 0;
        if (!split_advance(source, end - progress->position, progress_pace(progress), err) ||
            !pages_move_stored(progress, &source->items, UINT64_MAX, err) ||
            (sink->end_tier != NULL && !sink->end_tier(sink->context, progress, err)))
            return false;
        if (!split_keeps_names_apart(source))
            continue;
        key_set_free(&progress->values);
        if (transfer->tier_count == 1 && !transfer->keeps_named_keys)
            key_set_free(&transfer->named_keys);
    }
    progress->result->tally.is_known = split_has_ended(source);
    return true;
}

static bool advance(struct tier_progress *progress, uint64_t end, struct error *err) {
    struct source *source = progress->source;
    const struct sink *sink = &progress->transfer->sink;
    if (!progress->has_begun && end > 0) {
        progress->has_begun = true;
        if (sink->begin_tier != NULL && !sink->begin_tier(sink->context, progress, err))
            return false;
    }
    if (source_reads_ranges(source)) {
        const bool ok = move_ranges(progress, end, err);
        if (!ok || !progress->result->tally.is_known)
            return ok;
    } else if (!source->is_counted && source->can_stream && isinf(progress_pace(progress))) {
        const bool ok = move_stream(progress, end, err);
        if (!ok || progress->position >= end)
            return ok;
        progress->result->tally.is_known = true;
    } else {
        if (!progress_count_rows(progress, err) ||
            !pages_move_stored(progress, &source->items, end, err))
            return false;
        if (progress->position < progress_size(progress))
            return true;
        progress->has_skipped |= progress->offset < spool_size(&source->items);
    }
    progress->has_rows |= !source_knows_keys(source) && source->total > 0;
    progress->is_done = true;
    key_set_free(&progress->values);
    return sink->end_tier == NULL || sink->end_tier(sink->context, progress, err);
}

static bool move_markers(struct tier_progress *progress, struct error *err) {
    const struct sink *sink = &progress->transfer->sink;
    if (spool_size(&progress->missing) == 0 || progress->is_marking)
        return true;
    progress->is_marking = true; /* each is looked up again, as its row may have come since */
    progress->offset = 0;
    return pages_move_stored(progress, &progress->missing, UINT64_MAX, err) &&
           (sink->end_tier == NULL || sink->end_tier(sink->context, progress, err));
}

static bool has_stand_in(const struct source *source) {
    return source->tier->missing.bytes.data != NULL || source_fills_empty_lists(source);
}

static bool blame(const struct tier_progress *progress, const struct error *err) {
    progress->result->failed = err->kind != ERROR_INTERRUPTED;
    return false;
}

static bool judge(struct tier_progress *progress, struct error *deferred, struct error *err) {
    const struct sink *sink = &progress->transfer->sink;
    if (sink->judge_tier == NULL || sink->judge_tier(progress, err))
        return true;
    if (err->kind != ERROR_BLOCKED || !sink->defers_verdicts)
        return false;
    progress->result->failed = true;
    spool_clear(&progress->missing); /* write no markers, as the database may be the wrong one */
    if (deferred->kind == ERROR_NONE)
        *deferred = *err;
    return true;
}

bool transfer_until(struct transfer *transfer, double percent, struct error *err) {
    for (size_t i = 0; i < transfer->tier_count; i++)
        if (!value_command_check(transfer->tiers[i].command, err))
            return blame(&transfer->tiers[i], err);
    uint64_t left = UINT64_MAX;
    if (percent < 100) {
        if (!transfer_count(transfer, &left, err))
            return false;
        left = (uint64_t)ceil((double)left * percent / 100 - 1e-9);
    }
    struct error deferred = {0};
    FOR_EACH (progress, transfer->tiers, transfer->tier_count) {
        if (!progress->is_done && !(advance(progress, left, err) &&
                                    (!progress->is_done || judge(progress, &deferred, err))))
            return blame(progress, err);
        if (!progress->is_done)
            break;
        left -= MIN(left, progress->position);
    }
    /* A tier that has nothing to put in a row's place goes last, so that any tier's marker wins. */
    for (int is_last = 0; percent >= 100 && is_last <= 1; is_last++)
        FOR_EACH (progress, transfer->tiers, transfer->tier_count)
            if (has_stand_in(progress->source) != is_last && !move_markers(progress, err))
                return blame(progress, err);
    return deferred.kind == ERROR_NONE ||
           (redis_drain(transfer->session->redis, err) && failure_from(err, &deferred));
}
