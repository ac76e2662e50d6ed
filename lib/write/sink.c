/* The sink that writes: it gives each key its TTL, queues its commands, and counts what Redis
 * acknowledges. */
#include "write/writer.h"

#include "base/signals.h"
#include "compare/compare.h"
#include "compare/record.h"
#include "transfer/transfer.h"
#include "write/due.h"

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
    const uint64_t copies = tier->progress->source->tier->copies;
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
    const struct tier *rule = tier->progress->source->tier;
    key_copy_split(&name, rule->copies, &(uint64_t){0});
    if (wrote || (rule->can.has_rows && redis_resent_at(tier->writer->session->redis) > 0))
        key_set_add(&tier->written, name, 0);
}

/* Returns whether this was the last copy of a key that has been written. */
static bool count_write(const struct request *request, const reply *answer) {
    struct tier_writer *tier = request->context;
    const struct slice name = request->key;
    struct writer *writer = tier->writer;
    const union receipt receipt = {request->tag};
    uint64_t *counts = tier->progress->result->tally.counts;
    bool wrote = store_take_put(writer->session->redis, tier->progress->source->tier, name, answer);
    if (wrote) {
        counts[COUNT_REDIS_KEYS]++;
        counts[COUNT_BYTES] += receipt.bytes;
        if (!receipt.is_marker)
            coverage_note(&writer->coverage, tier->progress->index, name, receipt.expires_at);
        if (writer->example.length == 0)
            buffer_add(&writer->example, name);
    }
    if (tier->rechecks && tier->progress->source->tier->write.existing == EXISTING_KEEP)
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

static void on_written(const struct request *request, const reply *answer) {
    count_write(request, answer);
}

static void on_replaced(const struct request *request, const reply *answer) {
    struct tier_writer *tier = request->context;
    const enum count count =
        (union receipt){request->tag}.is_marker ? COUNT_REMOVED : COUNT_CHANGED;
    tier->progress->result->tally.counts[count] += count_write(request, answer);
}

static struct store_call call_for(struct tier_writer *tier, struct slice key,
                                  reply_handler *handler) {
    return (struct store_call){tier->writer->session->redis, tier->progress->source->tier, key,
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
        !tier_ttls_next(&writer->tier_ttls, tier->progress, item, &write->expiry, err))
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
        !record_note_write(tier->progress->source, tier->progress->index, write, err))
        return false;
    if (!tier->rechecks || tier->is_noted)
        return true;
    tier->is_noted = true;
    tier->progress->wants_page_end |= recheck_is_due(&tier->recheck, writer->session->redis);
    return recheck_note(&tier->recheck, tier->progress->source, item, err);
}

static void on_rewritten(const struct request *request, const reply *answer) {
    struct slice name = request->key;
    const struct tier_writer *tier = request->context;
    const struct tier *rule = tier->progress->source->tier;
    uint64_t copy;
    const bool wrote = store_take_put(tier->writer->session->redis, rule, name, answer);
    key_copy_split(&name, rule->copies, &copy);
    tier->progress->result->tally.counts[COUNT_CHANGED] += wrote && copy <= 1;
}

bool writer_rewrite(struct tier_writer *tier, const struct item *item, struct error *err) {
    struct writer *writer = tier->writer;
    const struct store_call call = call_for(tier, item->key, on_rewritten);
    struct item changed = *item;
    changed.state = KEY_CHANGED;

    tier->is_noted = true;
    return store_put(&call, &(struct write){call.tier, .item = &changed}, prepare_write,
                     &writer->aside, err);
}

enum { MOST_BUSY_ROWS = 20 };

static const double STOP_SECONDS = 0.7;

static void on_deleted(const struct request *request, const reply *answer) {
    const struct tier_writer *tier = request->context;
    /* After a stop, some of the journal's writes were never sent. */
    if (reply_number(answer) > 0 || !tier->writer->session->loop.closing)
        store_count_removal(tier->writer->session->redis, tier->progress->source->tier,
                            request->key, &tier->progress->result->tally.counts[request->tag]);
}

static void on_discarded(const struct request *request, const reply *answer) {
    const struct tier_writer *tier = request->context;
    store_take_discard(tier->writer->session->redis, tier->progress->source->tier, request->key,
                       answer, &tier->progress->result->tally.counts[request->tag]);
}

static struct store_call removal_of(struct tier_writer *tier, struct slice key,
                                    reply_handler *handler, enum count count) {
    struct store_call call = call_for(tier, key, handler);
    for (size_t copy = 0; copy < tier_copies(call.tier); copy++)
        coverage_leave_out(&tier->writer->coverage,
                           key_copy_name(key, call.tier->copies, copy, call.scratch));
    call.request.tag = count;
    return call;
}

static bool may_touch(const struct writer *writer, struct slice key) {
    const struct write_watch *watch = writer->options.watch;
    return watch == NULL || watch->may_touch == NULL || watch->may_touch(watch->context, key);
}

/* Queues the removal of every copy of a key whose row is gone, or gives no value. It spares a key
 * with no TTL if the tier does so. */
static bool writer_discard(struct tier_writer *tier, struct slice key, enum count count,
                           struct error *err) {
    const struct store_call call = removal_of(tier, key, on_discarded, count);
    return !may_touch(tier->writer, key) || store_remove(&call, true, err);
}

bool writer_remove(struct tier_writer *tier, struct slice key, enum count count,
                   struct error *err) {
    struct session *session = tier->writer->session;
    return session_pace(session, &session->key_pacer, tier_copies(tier->progress->source->tier),
                        err) &&
           writer_discard(tier, key, count, err);
}

/* Under `keep`, a key that the job did not write is the application's. */
static bool is_own(const struct tier_writer *tier, struct slice key) {
    return tier->progress->source->tier->write.existing != EXISTING_KEEP ||
           key_set_has(&tier->written, key, 0);
}

static bool invalidate(void *context, const struct item *stale, struct error *err) {
    struct tier_writer *tier = context;
    if (!is_own(tier, stale->key))
        return true;
    const struct store_call call = removal_of(tier, stale->key, on_deleted, COUNT_INVALIDATED);
    return store_remove(&call, false, err);
}

static bool keep_entry(void *context, const struct item *entry, struct error *err) {
    return item_store(context, &(struct item){.key = entry->key}, err);
}

static bool copy_again(void *context, const struct item *item, struct error *err) {
    return item->kind != ITEM_VALUE
               ? invalidate(context, item, err)
               : !is_own(context, item->key) || writer_rewrite(context, item, err);
}

/* No row would fill a copied key again, so one that has changed is copied once more. */
static bool recheck_copies(struct tier_writer *tier, struct error *err) {
    struct source *source = tier->progress->source;
    SCOPED(spool) changed = {0};
    return recheck_run(&tier->recheck, &tier->writer->standby, source, true, keep_entry, &changed,
                       err) &&
           source_read(source, &changed, copy_again, NULL, tier, err);
}

/* Values that differ on every read come from a query with now() or the like, or from a few busy
 * rows. So the tier fails only if write.recheck has deleted every key that it had. */
static bool judge_repeats(const struct tier_writer *tier, struct error *err) {
    const struct tier_progress *progress = tier->progress;
    const struct tier *rule = progress->source->tier;
    const uint64_t *counts = progress->result->tally.counts;
    if (tier->recheck.churn == CHURN_NONE && progress->is_done &&
        counts[COUNT_INVALIDATED] > MAX(counts[COUNT_WRITTEN] / 2, MOST_BUSY_ROWS))
        session_warn(tier->writer->session,
                     "tier %s: most of its rows changed or were gone on a second read, so "
                     "write.recheck has deleted their keys",
                     show_quoted(slice_of(rule->name)).text);
    if (tier->recheck.churn == CHURN_NONE ||
        (!progress->is_done && counts[COUNT_INVALIDATED] <= MOST_BUSY_ROWS))
        return true;
    if (tier->recheck.churn == CHURN_OF_ROWS ||
        counts[COUNT_WRITTEN] + counts[COUNT_KEPT] > counts[COUNT_INVALIDATED]) {
        session_warn(tier->writer->session, "tier %s: %s", show_quoted(slice_of(rule->name)).text,
                     tier->recheck.churn == CHURN_OF_ROWS
                         ? "some rows change faster than they can be read and written, so "
                           "write.recheck has deleted their keys for the application to fill"
                         : "some values differ on every read, so write.recheck has deleted them");
        return true;
    }
    error_set(err, ERROR_PLAN,
              "its values differ on every read, so write.recheck has deleted them all");
    error_hint(err, "name the column with now(), random() or the like in write.may_differ, or set "
                    "write: {recheck: false} for this tier");
    return tier_failure(rule, rule->query.place, err);
}

bool writer_recheck(struct tier_writer *tier, bool is_last, struct error *err) {
    struct writer *writer = tier->writer;
    struct redis *redis = writer->session->redis;
    if (tier->recheck.count == 0)
        return true;
    if (!redis_drain(redis, err) ||
        !(!tier->progress->source->tier->can.has_rows
              ? recheck_copies(tier, err)
              : recheck_run(&tier->recheck, &writer->standby, tier->progress->source, is_last,
                            invalidate, tier, err)) ||
        !redis_drain(redis, err))
        return false;
    recheck_clear(&tier->recheck, writer->session->pg);
    key_set_free(&tier->written);
    tier->progress->result->tally.counts[COUNT_UNCHECKED] = 0;
    return judge_repeats(tier, err);
}

/* It goes on for as long as Redis keeps up, but a signal allows only a moment. */
static bool invalidate_late(void *context, const struct item *unchecked, struct error *err) {
    struct loop *loop = &((struct tier_writer *)context)->writer->session->loop;
    if (loop->closing && signals_received() == 0)
        loop_close_within(loop, STOP_SECONDS);
    return invalidate(context, unchecked, err);
}

void writer_remove_unchecked(struct writer *writer) {
    struct session *session = writer->session;
    FOR_EACH (tier, writer->tiers, writer->transfer.tier_count) {
        uint64_t *unchecked = &tier->progress->result->tally.counts[COUNT_UNCHECKED];
        struct error err;
        /* A copy may be all that is left of a key whose source has failed. */
        if (tier->recheck.count == 0 || !tier->progress->source->tier->can.has_rows)
            continue;
        if (session->loop.closing)
            loop_close_within(&session->loop, STOP_SECONDS);
        if (recheck_give_up(&tier->recheck, invalidate_late, tier, &err) &&
            redis_drain(session->redis, &err))
            *unchecked = 0;
        else if (*unchecked > 0)
            session_warn(session,
                         "tier %s: could not remove %s that had no recheck; run the plan again, "
                         "without --resume",
                         show_quoted(slice_of(tier->progress->result->name)).text,
                         show_counted(*unchecked, "key").text);
    }
}

bool writer_pass_over(struct writer *writer, struct error *err) {
    if (!writer->room.has_refused || !scope_is_refresh(writer->options.scope))
        return false;
    writer->room.has_refused = false;
    if (writer->shortage.kind == ERROR_NONE)
        writer->shortage = *err;
    *err = (struct error){0};
    return true;
}

bool writer_put(struct writer *writer, struct tier_progress *progress, const struct item *item,
                struct error *err) {
    if (!may_touch(writer, item->key))
        return true;
    struct tier_writer *tier = &writer->tiers[progress->index];
    const struct store_call call =
        call_for(tier, item->key, item->state == KEY_CHANGED ? on_replaced : on_written);
    struct write write = {call.tier, .item = item};
    tier->is_noted = false;
    const bool ok = store_put(&call, &write, prepare_write, &writer->aside, err);
    buffer_reset(&writer->string);
    return ok ||
           (writer_pass_over(writer, err) &&
            (item->state != KEY_CHANGED || writer_discard(tier, item->key, COUNT_REMOVED, err)));
}

/* In a refresh, an application that is in trouble costs only its own tier. */
static bool pass_over_application(struct tier_writer *tier, struct error *err) {
    struct writer *writer = tier->writer;
    if (!tier->fill->has_failed || !scope_is_refresh(writer->options.scope))
        return tier->fill->has_failed = writer_pass_over(writer, err);
    if (writer->shortage.kind == ERROR_NONE) {
        writer->shortage = *err;
        writer->shortage.kind = ERROR_BLOCKED;
        writer->is_shortage_explained = true;
    }
    tier->progress->result->failed = true;
    *err = (struct error){0};
    return true;
}

static bool ask_application(struct tier_writer *tier, struct slice target, struct error *err) {
    struct writer *writer = tier->writer;
    if (tier->fill == NULL) {
        tier->fill = allocate(1, sizeof *tier->fill);
        *tier->fill = (struct fill){
            tier->progress, &writer->room, &writer->throttle,
            !scope_is_refresh(writer->options.scope),
            .keys = {.coverage = &writer->coverage,
                     .ledger = writer->tier_ttls.ledger,
                     .lapses = &writer->tier_ttls.tiers[tier->progress->index].lapses}};
    }
    return tier->fill->has_failed || fill_add(tier->fill, target, err) ||
           pass_over_application(tier, err);
}

bool writer_await_requests(struct tier_writer *tier, struct error *err) {
    return tier->fill == NULL || tier->fill->has_failed || fill_end_step(tier->fill, err) ||
           pass_over_application(tier, err);
}

/* A request tier before it may have given the application's keys to compare with. */
static bool begin_tier(void *context, struct tier_progress *progress, struct error *err) {
    const struct writer *writer = context;
    return compare_again(writer->sources, progress->index, writer->session, err);
}

static bool screen_due(void *context, struct tier_progress *progress, struct page *page,
                       struct error *err) {
    struct writer *writer = context;
    return due_screen(progress, page, tier_ttls_schedule(&writer->tier_ttls, progress),
                      &writer->coverage, writer->options.scope == WRITE_ALL, err);
}

/* WRITE_CHANGED reads every row, and asks about the keys afterwards. */
static bool screen(void *context, struct tier_progress *progress, struct page *page,
                   struct error *err) {
    struct writer *writer = context;
    const struct write_rule *rule = &progress->source->tier->write;
    if (progress->source->tier->can.asks_application)
        return true;
    const bool only_due = rule->existing == EXISTING_KEEP || writer->options.scope != WRITE_ALL;
    if (only_due && writer->options.scope != WRITE_CHANGED &&
        !screen_due(writer, progress, page, err))
        return false;
    return room_expect(&writer->room, page, err) &&
           (rule->rebuild_lock.key.text == NULL ||
            (writer->options.watch != NULL && writer->options.scope == WRITE_CHANGED) ||
            rebuild_locks_take(&writer->locks, progress->source->tier, page, err));
}

static bool is_rowless(const struct tier *tier, const struct item *item) {
    return item->kind == ITEM_MISSING && tier->missing.bytes.data == NULL;
}

static bool take_compared(void *context, struct tier_progress *progress, const struct item *item,
                          struct error *err) {
    struct writer *writer = context;
    const struct tier *tier = progress->source->tier;
    if (is_rowless(tier, item))
        return item->state != KEY_CHANGED || shares_keys_with_skipped_tier(progress) ||
               writer_remove(&writer->tiers[progress->index], item->key, COUNT_REMOVED, err);
    progress->result->tally.counts[COUNT_KEPT] +=
        item->state == KEY_LEFT && item->kind == ITEM_VALUE;
    /* `keep` leaves a value that is not its row's, but gives it no more time. */
    struct item judged = *item;
    if (item->state == KEY_CHANGED && writer->options.scope != WRITE_CHANGED)
        judged.state = KEY_BRIEF;
    return item->state == KEY_LEFT || writer_put(writer, progress, &judged, err);
}

/* What a key holds is read first if it decides what becomes of the key. */
static bool take_or_compare(void *context, struct tier_progress *progress, const struct item *item,
                            struct error *err) {
    struct writer *writer = context;
    const struct tier *tier = progress->source->tier;
    if (tier->can.asks_application)
        return ask_application(&writer->tiers[progress->index], item->key, err);
    const struct write_watch *watch = writer->options.watch;
    if (watch != NULL && !watch->note_key(watch->context, progress, item->key, err))
        return false;
    const bool repairs = writer->options.scope == WRITE_CHANGED,
               keeps = tier->write.existing == EXISTING_KEEP;
    const bool would_extend = keeps && item->state == KEY_DUE && item->kind == ITEM_VALUE;
    if (is_rowless(tier, item) && (!tier->can.has_rows || (keeps && !repairs)))
        return true;
    if (!tier->can.has_rows) { /* copying a key costs less than comparing it */
        struct item copy = *item;
        copy.state = would_extend ? KEY_BRIEF : item->state;
        return writer_put(writer, progress, &copy, err);
    }
    return repairs || would_extend || is_rowless(tier, item)
               ? changes_add(&writer->changes, progress, item, err)
               : writer_put(writer, progress, item, err);
}

static bool judge_bad_row(struct tier_progress *progress, const struct item *item,
                          struct error *err) {
    struct writer *writer = progress->transfer->sink.context;
    /* Nothing shows that the key's value is still its row's, and these jobs leave no key stale. */
    const bool repairs = writer->options.watch != NULL || writer->options.scope == WRITE_CHANGED;
    const bool may_be_stale =
        repairs && progress->source->tier->can.has_rows && item->key.length > 0 &&
        !counts_has_key(progress->transfer, item->key) && !shares_keys_with_skipped_tier(progress);
    if ((item_is_conflict(item) || may_be_stale) &&
        !(changes_flush(&writer->changes, err) &&
          writer_discard(&writer->tiers[progress->index], item->key, COUNT_INVALIDATED, err)))
        return false;
    writer->has_too_many_bad_rows =
        !(writer->options.ignores_max_bad_rows ? warn_of_bad_row : limit_bad_rows)(progress, item,
                                                                                   err);
    return !writer->has_too_many_bad_rows;
}

static bool end_page(void *context, struct tier_progress *progress, struct error *err) {
    struct writer *writer = context;
    struct tier_writer *tier = &writer->tiers[progress->index];
    if (!changes_flush(&writer->changes, err))
        return false;
    if (writer->locks.taken.count > 0 &&
        (!redis_drain(writer->session->redis, err) || !rebuild_locks_release(&writer->locks, err)))
        return false;
    return !recheck_is_due(&tier->recheck, writer->session->redis) ||
           writer_recheck(tier, false, err);
}

static bool end_tier(void *context, struct tier_progress *progress, struct error *err) {
    struct writer *writer = context;
    const struct tier *tier = progress->source->tier;
    const struct item gone = {ITEM_MISSING, .key = tier->key.literals[0]};
    const bool is_gone = progress->transfer->sink.takes_missing && tier->allow_empty &&
                         progress_lacks_constant_key(progress);
    return writer_await_requests(&writer->tiers[progress->index], err) &&
           (!is_gone || take_or_compare(writer, progress, &gone, err)) &&
           changes_flush(&writer->changes, err) &&
           writer_recheck(&writer->tiers[progress->index], true, err);
}

struct sink writer_sink(struct writer *writer) {
    const struct write_options *options = &writer->options;
    writer->changes = (struct changes){options->scope == WRITE_CHANGED ? screen_due : NULL,
                                       take_compared, writer, .session = writer->session};
    return (struct sink){
        .begin_tier = begin_tier,
        .screen = screen,
        .take = take_or_compare,
        .end_page = end_page,
        .end_tier = end_tier,
        .judge_bad_row = judge_bad_row,
        .judge_tier = options->accepts_empty_tiers ? NULL : refuse_empty_or_missing,
        .context = writer,
        .defers_verdicts = scope_is_refresh(options->scope),
        .takes_missing = options->scope != WRITE_DUE,
        .label = options->watch == NULL || options->watch->may_touch == NULL ? "writing" : NULL};
}
