#include "write/removal.h"

#include "base/signals.h"

enum { MOST_BUSY_ROWS = 20 };

static const double STOP_SECONDS = 0.7;

static void count_removal(const struct tier_writer *tier, enum count count, struct slice name) {
    const struct tier *rule = tier->flow->source->tier;
    uint64_t copy;
    store_announce(rule, tier->writer->session->redis, name);
    key_copy_split(&name, rule->copies, &copy);
    tier->flow->result->tally.counts[count] += copy <= 1; /* once for each key */
}

static void on_deleted(void *context, uint64_t count, struct slice name, const reply *answer) {
    const struct tier_writer *tier = context;
    /* After a stop, some of the journal's writes were never sent. */
    if (reply_number(answer) > 0 || !tier->writer->session->loop.closing)
        count_removal(tier, (enum count)count, name);
}

static void on_discarded(void *context, uint64_t count, struct slice name, const reply *answer) {
    const struct tier_writer *tier = context;
    if (store_take_discard(tier->writer->session->redis, tier->flow->source->tier, answer))
        count_removal(tier, (enum count)count, name);
}

static bool leave_out_of_coverage(void *context, struct slice name, struct error *err) {
    (void)err;
    coverage_leave_out(&((struct tier_writer *)context)->writer->coverage, name);
    return true;
}

static struct store_call removal_of(struct tier_writer *tier, struct slice key,
                                    reply_handler *handler, enum count count) {
    return (struct store_call){tier->writer->session->redis,
                               tier->flow->source->tier,
                               key,
                               &tier->writer->name,
                               {.handler = handler, .context = tier, .tag = count, .lasting = true},
                               leave_out_of_coverage};
}

bool writer_discard(struct tier_writer *tier, struct slice key, enum count count,
                    struct error *err) {
    const struct store_call call = removal_of(tier, key, on_discarded, count);
    return store_discard(&call, tier->writer->session->redis_settings.proxy, err);
}

/* Under `keep`, a key that the job did not write is the application's. */
static bool is_own(const struct tier_writer *tier, struct slice key) {
    return tier->flow->source->tier->write.existing != EXISTING_KEEP ||
           key_set_has(&tier->written, key, 0);
}

static bool invalidate(void *context, const struct item *stale, struct error *err) {
    struct tier_writer *tier = context;
    const struct store_call call = removal_of(tier, stale->key, on_deleted, COUNT_INVALIDATED);
    return !is_own(tier, stale->key) ||
           store_delete(&call, tier->writer->session->redis_settings.proxy, err);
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
    struct source *source = tier->flow->source;
    struct spool changed = {0};
    const bool ok = recheck_run(&tier->recheck, &tier->writer->standby, source, true, keep_entry,
                                &changed, err) &&
                    source_read(source, &changed, copy_again, NULL, tier, err);
    spool_free(&changed);
    return ok;
}

/* Values that differ on every read come from a query with now() or the like, or from a few busy
 * rows. So the tier fails only if write.recheck has deleted every key that it had. */
static bool judge_repeats(const struct tier_writer *tier, struct error *err) {
    const struct flow *flow = tier->flow;
    const struct tier *rule = flow->source->tier;
    const uint64_t *counts = flow->result->tally.counts;
    if (tier->recheck.churn == CHURN_NONE && flow->is_done &&
        counts[COUNT_INVALIDATED] > MAX(counts[COUNT_WRITTEN] / 2, MOST_BUSY_ROWS))
        session_warn(tier->writer->session,
                     "tier %s: most of its rows changed or were gone on a second read, so "
                     "write.recheck has deleted their keys",
                     show_quoted(slice_of(rule->name)).text);
    if (tier->recheck.churn == CHURN_NONE ||
        (!flow->is_done && counts[COUNT_INVALIDATED] <= MOST_BUSY_ROWS))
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
        !(!tier->flow->source->tier->can.has_rows
              ? recheck_copies(tier, err)
              : recheck_run(&tier->recheck, &writer->standby, tier->flow->source, is_last,
                            invalidate, tier, err)) ||
        !redis_drain(redis, err))
        return false;
    recheck_clear(&tier->recheck, writer->session->pg);
    key_set_free(&tier->written);
    tier->flow->result->tally.counts[COUNT_UNCHECKED] = 0;
    return judge_repeats(tier, err);
}

/* It goes on for as long as Redis keeps up, but a signal allows only a moment. */
static bool invalidate_late(void *context, const struct item *unchecked, struct error *err) {
    if (signals_received() == 0)
        loop_close_within(&((struct tier_writer *)context)->writer->session->loop, STOP_SECONDS);
    return invalidate(context, unchecked, err);
}

void writer_remove_unchecked(struct writer *writer) {
    struct session *session = writer->session;
    for (struct tier_writer *tier = writer->tiers;
         tier < writer->tiers + writer->transfer.flow_count; tier++) {
        uint64_t *unchecked = &tier->flow->result->tally.counts[COUNT_UNCHECKED];
        struct error err;
        /* A copy may be all that is left of a key whose source has failed. */
        if (tier->recheck.count == 0 || !tier->flow->source->tier->can.has_rows)
            continue;
        loop_close_within(&session->loop, STOP_SECONDS);
        if (recheck_give_up(&tier->recheck, invalidate_late, tier, &err) &&
            redis_drain(session->redis, &err))
            *unchecked = 0;
        else if (*unchecked > 0)
            session_warn(session,
                         "tier %s: could not remove %s that had no recheck; run the plan again, "
                         "without --resume",
                         show_quoted(slice_of(tier->flow->result->name)).text,
                         show_counted(*unchecked, "key").text);
    }
}
