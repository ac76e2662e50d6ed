#include "transfer/transfer.h"

#include "source/split_names.h"
#include "source/split_rows.h"
#include "transfer/accounts.h"
#include "transfer/delivery.h"
#include "transfer/pages.h"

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
