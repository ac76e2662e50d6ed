#include "write/removal.h"

enum { MOST_BUSY_ROWS = 20 };

static void on_deleted(void *context, uint64_t count, struct slice name, const reply *answer) {
    (void)answer;
    const struct tier_writer *tier = context;
    const struct tier *rule = tier->flow->source->tier;
    uint64_t copy;
    store_announce(rule, tier->writer->session->redis, name);
    key_copy_split(&name, rule->copies, &copy);
    tier->flow->result->tally.counts[count] += copy <= 1; /* once for each key */
}

static bool leave_out_of_coverage(void *context, struct slice name, struct error *err) {
    (void)err;
    coverage_leave_out(&((struct tier_writer *)context)->writer->coverage, name);
    return true;
}

bool writer_remove(struct tier_writer *tier, struct slice key, enum count count,
                   struct error *err) {
    const struct store_call call = {
        tier->writer->session->redis,
        tier->flow->source->tier,
        key,
        &tier->writer->name,
        {.handler = on_deleted, .context = tier, .tag = count, .lasting = true},
        leave_out_of_coverage};
    return store_delete(&call, tier->writer->session->redis_settings.proxy, err);
}

static bool invalidate(void *context, const struct item *stale, struct error *err) {
    return writer_remove(context, stale->key, COUNT_INVALIDATED, err);
}

/* Values that differ on every read come from a query with now() or the like, or from a few busy
 * rows. So the tier fails only if write.recheck has deleted every key that it had. */
static bool judge_repeats(const struct tier_writer *tier, struct error *err) {
    const struct flow *flow = tier->flow;
    const struct tier *rule = flow->source->tier;
    const uint64_t *counts = flow->result->tally.counts;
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
    error_hint(err, "take now(), random() and the like out of the value, or turn write.recheck off "
                    "for this tier");
    return tier_failure(rule, rule->query.place, err);
}

bool writer_recheck(struct writer *writer, struct flow *flow, struct error *err) {
    struct tier_writer *tier = &writer->tiers[flow->index];
    struct redis *redis = writer->session->redis;
    if (!flow->source->tier->write.recheck)
        return true;
    if (!redis_drain(redis, err) ||
        !recheck_run(&tier->recheck, &writer->standby, flow->source, invalidate, tier, err) ||
        !redis_drain(redis, err))
        return false;
    flow->result->tally.counts[COUNT_UNCHECKED] = 0;
    return judge_repeats(tier, err);
}
