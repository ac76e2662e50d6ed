#include "write/writer.h"

#include "base/log.h"
#include "bloom/build.h"
#include "infer/compare_record.h"
#include "protocol/resp.h"
#include "store/store.h"
#include "transfer/judges.h"
#include "write/due.h"
#include "write/removal.h"

/* What on_written needs to know about a write, packed into the request's tag. */
union receipt {
    uint64_t tag;
    struct {
        uint32_t expires_at;
        uint32_t bytes : 31;
        uint32_t is_marker : 1;
    };
};

enum { WROTE_A_COPY = 1 << 16, COMMAND_OVERHEAD = 100 };

/* Whether all of the key's copies have been answered. `*wrote` becomes whether any was written. */
static bool copies_are_done(struct tier_writer *tier, struct slice name, bool *wrote) {
    const uint64_t copies = tier->flow->source->tier->copies;
    if (copies == 0)
        return true;
    uint64_t copy;
    key_copy_split(&name, copies, &copy);
    uint32_t *answers = number_map_at(&tier->copies, slice_hash(name, 0));
    *answers = (*answers + 1) | (*wrote ? WROTE_A_COPY : 0U);
    *wrote = *answers > WROTE_A_COPY;
    return *answers % WROTE_A_COPY == copies;
}

/* Returns whether this was the last copy of a key that has been written. */
static bool count_write(struct tier_writer *tier, uint64_t tag, struct slice name,
                        const reply *answer) {
    struct writer *writer = tier->writer;
    const union receipt receipt = {tag};
    uint64_t *counts = tier->flow->result->tally.counts;
    bool wrote = store_take_put(writer->session->redis, tier->flow->source->tier, name, answer);
    if (wrote) {
        counts[COUNT_REDIS_KEYS]++;
        counts[COUNT_BYTES] += receipt.bytes;
        if (!receipt.is_marker)
            coverage_note(&writer->coverage, tier->flow->index, name, receipt.expires_at);
        if (writer->example.length == 0)
            buffer_add(&writer->example, name);
    }
    if (!copies_are_done(tier, name, &wrote))
        return false;
    if (receipt.is_marker)
        counts[COUNT_MARKERS] += wrote;
    else
        counts[wrote ? COUNT_WRITTEN : COUNT_KEPT]++;
    counts[COUNT_UNCHECKED] +=
        wrote && !receipt.is_marker && tier->flow->source->tier->write.recheck;
    return wrote;
}

static void on_written(void *context, uint64_t tag, struct slice name, const reply *answer) {
    count_write(context, tag, name, answer);
}

static void on_replaced(void *context, uint64_t tag, struct slice name, const reply *answer) {
    struct tier_writer *tier = context;
    const enum count count = (union receipt){tag}.is_marker ? COUNT_REMOVED : COUNT_CHANGED;
    tier->flow->result->tally.counts[count] += count_write(tier, tag, name, answer);
}

static struct store_call call_for(struct tier_writer *tier, struct slice key,
                                  reply_handler *handler) {
    return (struct store_call){tier->writer->session->redis, tier->flow->source->tier, key,
                               &tier->writer->name,
                               .request = {.handler = handler, .context = tier, .lasting = true}};
}

/* Waits for the rate limit and the throttle, and then gives the copy its TTL and its envelope. */
static bool prepare_write(struct write *write, struct request *request, struct error *err) {
    struct tier_writer *tier = request->context;
    struct writer *writer = tier->writer;
    const struct item *item = write->item;
    if (!session_pace(writer->session, &writer->session->key_pacer, 1, err) ||
        !throttle_admit(&writer->throttle, item->key.length + item->value.length + COMMAND_OVERHEAD,
                        err) ||
        !tier_ttls_next(&writer->tier_ttls, tier->flow, item, &write->expiry, err))
        return false;
    write->string = envelope_wrap(write->tier, item, &write->expiry, &writer->string);
    const union receipt receipt = {
        .expires_at = write->expiry.is_endless
                          ? UINT32_MAX
                          : (uint32_t)MIN(write->expiry.at_ms / 1000, UINT32_MAX),
        .bytes = (item->words > 0 ? item_bytes(item) : write->string.length) & INT32_MAX,
        .is_marker = item->kind == ITEM_MISSING};
    request->tag = receipt.tag;
    return throttle_claim_room_for(&writer->throttle, write, err) &&
           record_note_write(writer->session, tier->flow->index, write, err);
}

static bool take(void *context, struct flow *flow, const struct item *item, struct error *err) {
    struct writer *writer = context;
    struct tier_writer *tier = &writer->tiers[flow->index];
    const struct store_call call =
        call_for(tier, item->key, item->state == KEY_CHANGED ? on_replaced : on_written);
    struct write write = {call.tier, item, .through_proxy = writer->session->redis_settings.proxy};
    const bool ok =
        (!call.tier->write.recheck || recheck_note(&tier->recheck, flow->source, item, err)) &&
        store_put(&call, &write, prepare_write, &writer->aside, err);
    buffer_reset(&writer->string);
    return ok;
}

static bool screen_due(void *context, struct flow *flow, struct page *page, struct error *err) {
    struct writer *writer = context;
    return due_screen(flow, page, tier_ttls_schedule(&writer->tier_ttls, flow), &writer->coverage,
                      writer->scope == WRITE_ALL, err);
}

/* WRITE_CHANGED reads every row, and asks about the keys afterwards. */
static bool screen(void *context, struct flow *flow, struct page *page, struct error *err) {
    struct writer *writer = context;
    const struct write_rule *rule = &flow->source->tier->write;
    const bool only_due = rule->existing == EXISTING_KEEP || writer->scope == WRITE_DUE ||
                          (writer->scope == WRITE_RESUME && !rule->recheck);
    if (only_due && writer->scope != WRITE_CHANGED && !screen_due(writer, flow, page, err))
        return false;
    return rule->rebuild_lock.key.text == NULL ||
           rebuild_locks_take(&writer->locks, flow->source->tier, page, err);
}

static bool take_compared(void *context, struct flow *flow, const struct item *item,
                          struct error *err) {
    struct writer *writer = context;
    const struct tier *tier = flow->source->tier;
    if (item->kind == ITEM_MISSING && tier->missing.bytes.data == NULL)
        return item->state != KEY_CHANGED || flow_shares_keys(flow) ||
               (session_pace(writer->session, &writer->session->key_pacer, tier_copies(tier),
                             err) &&
                writer_remove(&writer->tiers[flow->index], item->key, COUNT_REMOVED, err));
    flow->result->tally.counts[COUNT_KEPT] += item->state == KEY_LEFT && item->kind == ITEM_VALUE;
    return item->state == KEY_LEFT || take(writer, flow, item, err);
}

static bool take_to_compare(void *context, struct flow *flow, const struct item *item,
                            struct error *err) {
    if (flow->source->tier->copy.enabled) /* copying a key costs less than comparing it */
        return item->kind == ITEM_MISSING || take(context, flow, item, err);
    return changes_add(&((struct writer *)context)->changes, flow, item, err);
}

/* A list is rechecked page by page, so that a stale value is not served for long. A query tier has
 * to run its whole query, and so waits for its end. */
static bool end_page(void *context, struct flow *flow, struct error *err) {
    struct writer *writer = context;
    if (!changes_flush(&writer->changes, err))
        return false;
    if (writer->locks.taken.count > 0 &&
        (!redis_drain(writer->session->redis, err) || !rebuild_locks_release(&writer->locks, err)))
        return false;
    return !flow->source->kind->has_entries || writer_recheck(writer, flow, err);
}

static bool end_tier(void *context, struct flow *flow, struct error *err) {
    struct writer *writer = context;
    const struct tier *tier = flow->source->tier;
    const struct item gone = {ITEM_MISSING, .key = tier->key.literals[0]};
    const bool is_gone =
        writer->scope == WRITE_CHANGED && tier->allow_empty && flow_lacks_constant_key(flow);
    return (!is_gone || changes_add(&writer->changes, flow, &gone, err)) &&
           changes_flush(&writer->changes, err) && writer_recheck(writer, flow, err);
}

static void begin_transfer(struct writer *writer) {
    struct session *session = writer->session;
    const size_t count = writer->sources->count;
    const bool compares = writer->scope == WRITE_CHANGED;
    const struct sink sink = {screen,
                              compares ? take_to_compare : take,
                              end_page,
                              end_tier,
                              writer->ignores_max_bad_rows ? warn_of_bad_row : limit_bad_rows,
                              refuse_empty_or_missing,
                              .context = writer,
                              .defers_verdicts = scope_is_refresh(writer->scope),
                              .takes_missing = compares,
                              .label = "writing"};
    transfer_open(&writer->transfer, session, writer->sources, writer->results, sink);
    coverage_open(&writer->coverage, session, count);
    for (size_t i = 0; i < count; i++) {
        writer->tiers[i].writer = writer;
        writer->tiers[i].recheck.churn = CHURN_NONE;
        writer->tiers[i].flow = &writer->transfer.flows[i];
    }
}

static void begin(struct writer *writer) {
    struct session *session = writer->session;
    writer->results = session->result->tiers;
    begin_transfer(writer);
    tier_ttls_open(&writer->tier_ttls, session, writer->sources->count, &session->result->expiries);
    writer->tier_ttls.foretells = writer->scope == WRITE_ALL;
}

static void end_transfer(struct writer *writer) {
    for (size_t i = 0; i < writer->transfer.flow_count; i++)
        number_map_free(&writer->tiers[i].copies);
    transfer_close(&writer->transfer);
    coverage_close(&writer->coverage);
}

static void end(struct writer *writer) {
    end_transfer(writer);
    tier_ttls_close(&writer->tier_ttls);
}

bool writer_open(struct writer *writer, struct session *session, const struct sources *sources,
                 struct bloom_filters filters, enum write_scope scope, bool ignores_max_bad_rows,
                 struct error *err) {
    *writer = (struct writer){session,
                              sources,
                              scope,
                              filters,
                              ignores_max_bad_rows,
                              .locks.session = session,
                              .changes = {screen_due, take_compared, writer, session},
                              .tiers = allocate(sources->count, sizeof *writer->tiers)};
    begin(writer);
    bool reads_twice = filters.count > 0;
    for (size_t i = 0; i < sources->count; i++) {
        const struct tier *tier = sources->at[i].tier;
        reads_twice |= tier->write.recheck && !tier->copy.enabled;
        if (scope == WRITE_DUE && tier->write.existing == EXISTING_KEEP && !tier_keeps_ttls(tier))
            session_warn(session,
                         "tier %s: with existing: keep, refresh extends a key's TTL and leaves its "
                         "value, so an outdated value never expires",
                         show_quoted(slice_of(tier->name)).text);
    }
    bool ok = !reads_twice || standby_open(&writer->standby, session, err);
    for (size_t i = 0; ok && i < sources->count; i++)
        ok = baseline_take(&writer->tiers[i].recheck.baseline, &sources->at[i], &writer->standby,
                           err);
    return ok;
}

void writer_open_for_batches(struct writer *writer, struct session *session,
                             const struct sources *sources, struct tier_result *results) {
    *writer = (struct writer){session,
                              sources,
                              WRITE_ALL,
                              .takes_batches = true,
                              .results = results,
                              .locks.session = session,
                              .tiers = allocate(sources->count, sizeof *writer->tiers)};
    writer->tier_ttls = (struct tier_ttls){session, &session->result->expiries,
                                           allocate(sources->count, sizeof(struct tier_schedules)),
                                           .count = sources->count};
    begin_transfer(writer);
}

void writer_next_batch(struct writer *writer) {
    end_transfer(writer);
    begin_transfer(writer);
}

void writer_rewind(struct writer *writer) {
    end(writer);
    begin(writer);
}

void writer_close(struct writer *writer) {
    struct error ignored; /* after a failure; those that are left lapse by themselves */
    rebuild_locks_release(&writer->locks, &ignored);
    rebuild_locks_free(&writer->locks);
    if (!writer->takes_batches)
        tier_ttls_count_expired(&writer->tier_ttls, &writer->transfer);
    standby_close(&writer->standby);
    for (size_t i = 0; i < writer->transfer.flow_count; i++)
        recheck_free(&writer->tiers[i].recheck, writer->session->pg);
    end(writer);
    free(writer->tiers);
    changes_free(&writer->changes);
    large_collection_free(&writer->aside);
    buffer_free(&writer->name);
    buffer_free(&writer->string);
    buffer_free(&writer->example);
    *writer = (struct writer){0};
}

bool writer_write(struct writer *writer, double percent, const struct observation *latest,
                  struct error *err) {
    throttle_start(&writer->throttle, writer->session, &writer->coverage, latest);
    bool ok =
        transfer_until(&writer->transfer, percent, err) && redis_drain(writer->session->redis, err);
    log_progress_end();
    ok = ok && (percent < 100 || records_close(writer->session, err));
    for (size_t i = 0; ok && percent >= 100 && i < writer->filters.count; i++)
        ok = throttle_claim_room(&writer->throttle, writer->filters.at[i].key,
                                 (double)writer->filters.at[i].result->bytes, err) &&
             bloom_build(&writer->filters.at[i], &writer->standby, writer->scope == WRITE_DUE, err);
    return ok;
}
