#include "write/writer.h"

#include "base/log.h"
#include "bloom/build.h"
#include "gate/other_keys.h"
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

/* A write that was sent twice finds its own key the second time, and so looks like a kept one. */
static void note_unkept(struct tier_writer *tier, struct slice name, bool wrote) {
    const struct tier *rule = tier->flow->source->tier;
    key_copy_split(&name, rule->copies, &(uint64_t){0});
    if (wrote || (rule->can.has_rows && redis_resent_at(tier->writer->session->redis) > 0))
        key_set_add(&tier->written, name, 0);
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
    if (tier->rechecks && tier->flow->source->tier->write.existing == EXISTING_KEEP)
        note_unkept(tier, name, wrote);
    if (!copies_are_done(tier, name, &wrote))
        return false;
    if (receipt.is_marker)
        counts[COUNT_MARKERS] += wrote;
    else
        counts[wrote ? COUNT_WRITTEN : COUNT_KEPT]++;
    counts[COUNT_UNCHECKED] += wrote && !receipt.is_marker && tier->rechecks;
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
    if (!room_claim_for(&writer->room, write, err) ||
        !record_note_write(writer->session, tier->flow->index, write, err))
        return false;
    if (!tier->rechecks || tier->is_noted)
        return true;
    tier->is_noted = true;
    tier->flow->wants_page_end |= recheck_is_due(&tier->recheck, writer->session->redis);
    return recheck_note(&tier->recheck, tier->flow->source, item, err);
}

/* A refresh goes on, so that the keys that exist are still replaced. */
static bool pass_over(struct writer *writer, struct error *err) {
    if (!writer->room.has_refused || !scope_is_refresh(writer->options.scope))
        return false;
    writer->room.has_refused = false;
    if (writer->shortage.kind == ERROR_NONE)
        writer->shortage = *err;
    *err = (struct error){0};
    return true;
}

static bool take(void *context, struct flow *flow, const struct item *item, struct error *err) {
    struct writer *writer = context;
    struct tier_writer *tier = &writer->tiers[flow->index];
    const struct store_call call =
        call_for(tier, item->key, item->state == KEY_CHANGED ? on_replaced : on_written);
    struct write write = {call.tier, item, .through_proxy = writer->session->redis_settings.proxy};
    tier->is_noted = false;
    const bool ok = store_put(&call, &write, prepare_write, &writer->aside, err);
    buffer_reset(&writer->string);
    return ok || (pass_over(writer, err) && (item->state != KEY_CHANGED ||
                                             writer_discard(tier, item->key, COUNT_REMOVED, err)));
}

static void on_rewritten(void *context, uint64_t tag, struct slice name, const reply *answer) {
    (void)tag;
    const struct tier_writer *tier = context;
    tier->flow->result->tally.counts[COUNT_CHANGED] +=
        store_take_put(tier->writer->session->redis, tier->flow->source->tier, name, answer);
}

bool writer_rewrite(struct tier_writer *tier, const struct item *item, struct error *err) {
    struct writer *writer = tier->writer;
    const struct store_call call = call_for(tier, item->key, on_rewritten);
    struct item changed = *item;
    changed.state = KEY_CHANGED;
    struct write write = {call.tier, &changed,
                          .through_proxy = writer->session->redis_settings.proxy};
    tier->is_noted = true;
    return store_put(&call, &write, prepare_write, &writer->aside, err);
}

static bool screen_due(void *context, struct flow *flow, struct page *page, struct error *err) {
    struct writer *writer = context;
    return due_screen(flow, page, tier_ttls_schedule(&writer->tier_ttls, flow), &writer->coverage,
                      writer->options.scope == WRITE_ALL, err);
}

/* WRITE_CHANGED reads every row, and asks about the keys afterwards. */
static bool screen(void *context, struct flow *flow, struct page *page, struct error *err) {
    struct writer *writer = context;
    const struct write_rule *rule = &flow->source->tier->write;
    const bool only_due = rule->existing == EXISTING_KEEP || writer->options.scope != WRITE_ALL;
    if (only_due && writer->options.scope != WRITE_CHANGED && !screen_due(writer, flow, page, err))
        return false;
    return room_expect(&writer->room, page, err) &&
           (rule->rebuild_lock.key.text == NULL ||
            rebuild_locks_take(&writer->locks, flow->source->tier, page, err));
}

static bool is_rowless(const struct tier *tier, const struct item *item) {
    return item->kind == ITEM_MISSING && tier->missing.bytes.data == NULL;
}

static bool take_compared(void *context, struct flow *flow, const struct item *item,
                          struct error *err) {
    struct writer *writer = context;
    const struct tier *tier = flow->source->tier;
    if (is_rowless(tier, item))
        return item->state != KEY_CHANGED || flow_shares_keys(flow) ||
               (session_pace(writer->session, &writer->session->key_pacer, tier_copies(tier),
                             err) &&
                writer_discard(&writer->tiers[flow->index], item->key, COUNT_REMOVED, err));
    flow->result->tally.counts[COUNT_KEPT] += item->state == KEY_LEFT && item->kind == ITEM_VALUE;
    /* `keep` leaves a value that is not its row's, but gives it no more time. */
    struct item judged = *item;
    if (item->state == KEY_CHANGED && writer->options.scope != WRITE_CHANGED)
        judged.state = KEY_BRIEF;
    return item->state == KEY_LEFT || take(writer, flow, &judged, err);
}

/* What a key holds is read first if it decides what becomes of the key. */
static bool take_or_compare(void *context, struct flow *flow, const struct item *item,
                            struct error *err) {
    struct writer *writer = context;
    const struct tier *tier = flow->source->tier;
    const bool repairs = writer->options.scope == WRITE_CHANGED,
               keeps = tier->write.existing == EXISTING_KEEP;
    const bool would_extend = keeps && item->state == KEY_DUE && item->kind == ITEM_VALUE;
    if (is_rowless(tier, item) && (!tier->can.has_rows || (keeps && !repairs)))
        return true;
    if (!tier->can.has_rows) { /* copying a key costs less than comparing it */
        struct item copy = *item;
        copy.state = would_extend ? KEY_BRIEF : item->state;
        return take(writer, flow, &copy, err);
    }
    return repairs || would_extend || is_rowless(tier, item)
               ? changes_add(&writer->changes, flow, item, err)
               : take(writer, flow, item, err);
}

static bool judge_bad_row(struct flow *flow, const struct item *item, struct error *err) {
    struct writer *writer = flow->transfer->sink.context;
    if (item_is_conflict(item) &&
        !(changes_flush(&writer->changes, err) &&
          writer_discard(&writer->tiers[flow->index], item->key, COUNT_INVALIDATED, err)))
        return false;
    writer->has_too_many_bad_rows =
        !(writer->options.ignores_max_bad_rows ? warn_of_bad_row : limit_bad_rows)(flow, item, err);
    return !writer->has_too_many_bad_rows;
}

static bool end_page(void *context, struct flow *flow, struct error *err) {
    struct writer *writer = context;
    struct tier_writer *tier = &writer->tiers[flow->index];
    if (!changes_flush(&writer->changes, err))
        return false;
    if (writer->locks.taken.count > 0 &&
        (!redis_drain(writer->session->redis, err) || !rebuild_locks_release(&writer->locks, err)))
        return false;
    return !recheck_is_due(&tier->recheck, writer->session->redis) ||
           writer_recheck(tier, false, err);
}

static bool end_tier(void *context, struct flow *flow, struct error *err) {
    struct writer *writer = context;
    const struct tier *tier = flow->source->tier;
    const struct item gone = {ITEM_MISSING, .key = tier->key.literals[0]};
    const bool is_gone =
        flow->transfer->sink.takes_missing && tier->allow_empty && flow_lacks_constant_key(flow);
    return (!is_gone || take_or_compare(writer, flow, &gone, err)) &&
           changes_flush(&writer->changes, err) &&
           writer_recheck(&writer->tiers[flow->index], true, err);
}

static void begin_transfer(struct writer *writer) {
    struct session *session = writer->session;
    const size_t count = writer->sources->count;
    const struct sink sink = {screen,
                              take_or_compare,
                              end_page,
                              end_tier,
                              judge_bad_row,
                              refuse_empty_or_missing,
                              .context = writer,
                              .defers_verdicts = scope_is_refresh(writer->options.scope),
                              .takes_missing = writer->options.scope != WRITE_DUE,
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
    writer->tier_ttls.foretells = writer->options.scope == WRITE_ALL;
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

bool writer_open_standby(struct standby *standby, struct session *session,
                         const struct sources *sources, bool has_filters, bool rechecks,
                         struct error *err) {
    bool reads_twice = has_filters,
         has_delays = !has_filters || !isnan(session->plan->write.recheck_delay);
    for (const struct source *source = sources->at;
         rechecks && source < sources->at + sources->count; source++) {
        const struct tier *tier = source->tier;
        if (tier->write.recheck && tier->can.has_rows) {
            reads_twice = true;
            has_delays &= !isnan(tier->write.recheck_delay);
        }
    }
    return !reads_twice ||
           (standby_open(standby, session, err) && (has_delays || standby_check(standby, err)));
}

static bool open_rechecks(struct writer *writer, struct error *err) {
    const struct sources *sources = writer->sources;
    struct standby *standby = &writer->standby;
    const bool rechecks = !writer->options.skips_recheck;
    bool ok = writer_open_standby(standby, writer->session, sources, writer->filters.count > 0,
                                  rechecks, err);
    for (size_t i = 0; ok && i < sources->count; i++) {
        writer->tiers[i].rechecks = rechecks && sources->at[i].tier->write.recheck;
        ok = !writer->tiers[i].rechecks ||
             recheck_open(&writer->tiers[i].recheck, &sources->at[i], standby, err);
    }
    /* Else a fresh value would be replaced by an old one until its recheck. */
    return ok && (standby->primary == NULL || standby_await_replay(standby, 0, err));
}

bool writer_open(struct writer *writer, struct session *session, const struct sources *sources,
                 struct bloom_filters filters, struct write_options options, struct error *err) {
    *writer = (struct writer){session,
                              sources,
                              options,
                              filters,
                              .room = {session, scope_is_refresh(options.scope)
                                                    ? (double)NAN
                                                    : session->plan->gate.ceilings[HEALTH_MEMORY]},
                              .locks.session = session,
                              .changes = {options.scope == WRITE_CHANGED ? screen_due : NULL,
                                          take_compared, writer, session},
                              .tiers = allocate(sources->count, sizeof *writer->tiers)};
    begin(writer);
    return open_rechecks(writer, err);
}

void writer_open_for_batches(struct writer *writer, struct session *session,
                             const struct sources *sources, struct tier_result *results) {
    *writer = (struct writer){session,
                              sources,
                              {WRITE_ALL, .skips_recheck = true},
                              .takes_batches = true,
                              .room = {session, .max_share = NAN},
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
    if (writer->session != NULL && writer->session->loop.closing)
        writer_remove_unchecked(writer);
    rebuild_locks_free(&writer->locks);
    if (!writer->takes_batches)
        tier_ttls_count_expired(&writer->tier_ttls, &writer->transfer);
    standby_close(&writer->standby);
    for (size_t i = 0; i < writer->transfer.flow_count; i++) {
        recheck_free(&writer->tiers[i].recheck, writer->session->pg);
        key_set_free(&writer->tiers[i].written);
    }
    room_free(&writer->room);
    end(writer);
    free(writer->tiers);
    changes_free(&writer->changes);
    large_collection_free(&writer->aside);
    buffer_free(&writer->name);
    buffer_free(&writer->string);
    buffer_free(&writer->example);
    *writer = (struct writer){0};
}

bool writer_prepare(struct writer *writer, const struct observation *latest, enum step_needs needs,
                    struct error *err) {
    /* Sizing a filter takes its whole query, and few of them are due. */
    const struct bloom_filters filters =
        writer->options.scope == WRITE_DUE ? (struct bloom_filters){0} : writer->filters;
    bool fits = true;
    if (!dry_run_before_writing(&writer->transfer, writer->sources, &filters, latest, needs, &fits,
                                err))
        return false;
    if (fits || !scope_is_refresh(writer->options.scope))
        return fits;
    writer->shortage = *err;
    writer->is_shortage_explained = writer->room.takes_no_new_keys = true;
    *err = (struct error){0};
    return true;
}

void writer_watch(struct writer *writer, const struct observation *latest) {
    const bool holds_gate = !scope_is_refresh(writer->options.scope) && !writer->takes_batches;
    throttle_start(
        &writer->throttle, &writer->room, &writer->coverage,
        holds_gate ? writer->session->plan->gate.ceilings[HEALTH_EVICTIONS] : (double)NAN, latest);
}

bool writer_judge_shortage(struct writer *writer, struct error *err) {
    if (writer->shortage.kind == ERROR_NONE)
        return true;
    *err = writer->shortage;
    return !writer->is_shortage_explained &&
           other_keys_explain(writer->session, writer->sources, err);
}

/* After a gap an old bitmap may lack ids, whereas its readers let every id through if it is absent.
 * A module's filter would then reject them all, so that one has to be built. */
static bool pass_over_filter(struct writer *writer, const struct bloom_filter *filter,
                             struct error *err) {
    const bool may_be_stale = writer->options.scope == WRITE_CHANGED;
    if ((may_be_stale && filter->result->is_module) || !pass_over(writer, err))
        return false;
    if (!may_be_stale)
        return true;
    RESP(redis_command(writer->session->redis), LITERAL("UNLINK"), filter->key);
    return redis_send(writer->session->redis, &(struct request){.key = filter->key}, err) &&
           redis_drain(writer->session->redis, err);
}

static bool write_filter(struct writer *writer, struct bloom_filter *filter, struct error *err) {
    bool is_due = true;
    if (writer->options.scope == WRITE_DUE && !bloom_is_due(filter, &is_due, err))
        return false;
    if (!is_due) {
        filter->result->state = BLOOM_KEPT;
        return true;
    }
    if (!bloom_filter_size(filter, err))
        return false;
    const double bytes = (double)filter->result->bytes;
    return room_claim(&writer->room, filter->key, bytes, bytes, err)
               ? bloom_build(filter, &writer->standby, err)
               : pass_over_filter(writer, filter, err);
}

/* After a stop, copies are left: their source may be what failed, and would seem to lack them all.
 */
static bool recheck_all(struct writer *writer, bool has_stopped, struct error *err) {
    bool ok = true;
    for (size_t i = 0; ok && i < writer->transfer.flow_count; i++)
        ok = (has_stopped && !writer->sources->at[i].tier->can.has_rows) ||
             writer_recheck(&writer->tiers[i], false, err);
    return ok && redis_drain(writer->session->redis, err);
}

bool writer_write(struct writer *writer, double percent, const struct observation *latest,
                  struct error *err) {
    writer_watch(writer, latest);
    bool ok = transfer_until(&writer->transfer, percent, err) &&
              changes_flush(&writer->changes, err) && recheck_all(writer, false, err);
    log_progress_end();
    ok = ok && (percent < 100 || records_close(writer->session, err));
    for (size_t i = 0; ok && percent >= 100 && i < writer->filters.count; i++)
        ok = write_filter(writer, &writer->filters.at[i], err);
    if (ok || !(err->kind == ERROR_BLOCKED || writer->has_too_many_bad_rows))
        return ok;
    /* The servers are well, so what was written can have its recheck, and stay. */
    struct error fault;
    if (!recheck_all(writer, true, &fault))
        return fault.kind != ERROR_PLAN && failure_from(err, &fault);
    return writer->room.has_refused && other_keys_explain(writer->session, writer->sources, err);
}
