#include "transfer/counts.h"

enum { ANY_TIER = 0 };

/* An entry that has no value leaves its key free for a later tier, but a repeat of it in its own
 * tier is still a duplicate. So its claim has a salt that no other tier uses. */
static uint64_t own_salt(const struct flow *flow) {
    return flow->index + 1;
}

/* A sink that reads no rows cannot know which tier wrote a shared key. So it gets the key once for
 * each different number of `copies`, and thereby every name that the key may have. */
static uint64_t claim_salt(const struct flow *flow) {
    return flow->transfer->sink.needs_only_keys ? flow->source->tier->copies : ANY_TIER;
}

static void count_duplicate(struct flow *flow) {
    if (flow->replayed > 0) {
        flow->replayed--;
        flow->result->tally.planned--;
    } else {
        flow->result->tally.counts[COUNT_DUPLICATE]++;
    }
}

void accounts_restart(void *context) {
    struct flow *flow = context;
    struct tally *tally = &flow->result->tally;
    tally->planned = flow->replayed = flow->claimed;
    key_set_free(&flow->values); /* the rows may have changed */
    flow->has_restarted = true;
    tally->counts[COUNT_DUPLICATE] = tally->counts[COUNT_BAD] = 0;
}

/* Chooses exactly `sample` of the remaining items, each as likely as any other. */
static bool is_sampled(struct flow *flow) {
    if (flow->sample == UINT64_MAX)
        return true;
    const uint64_t rest = flow_size(flow) - flow->position + 1;
    const bool chosen = random_below(flow->transfer->settings.random, rest) < flow->sample;
    flow->sample -= chosen;
    return chosen;
}

bool accounts_admit(struct flow *flow, const struct item *item) {
    struct transfer *transfer = flow->transfer;
    if (flow->is_marking)
        return !key_set_has(&transfer->claims, item->key, ANY_TIER);
    if (!source_owns(flow->source, transfer->settings.shard, item->key)) {
        flow->has_skipped = true;
        return false;
    }
    flow->position++;
    flow->result->tally.planned += !flow->result->tally.is_known;
    if (!is_sampled(flow)) {
        /* The key is still this tier's, so a later tier's row must not be taken for it. */
        if (item->kind != ITEM_BAD)
            key_set_add(&transfer->claims, item->key, ANY_TIER);
        flow->has_skipped = true;
        return false;
    }
    /* Skips the lookup of a key that an earlier tier has. Other duplicates are found on delivery.
     */
    if (flow->index == 0 || item->kind != ITEM_ENTRY ||
        !key_set_has(&transfer->claims, item->key, claim_salt(flow)))
        return true;
    count_duplicate(flow);
    flow->has_skipped = true;
    return false;
}

bool accounts_has_claim(const struct transfer *transfer, struct slice key) {
    return key_set_has(&transfer->claims, key, ANY_TIER);
}

void accounts_expect(void *context, struct slice key) {
    const struct flow *flow = context;
    key_set_prefetch(&flow->transfer->claims, key, ANY_TIER);
}

static bool count_bad(struct flow *flow, const struct item *item, struct error *err) {
    const struct sink *sink = &flow->transfer->sink;
    flow->result->tally.counts[COUNT_BAD]++;
    return sink->judge_bad_row == NULL || sink->judge_bad_row(flow, item, err);
}

static bool count_missing(struct flow *flow, const struct item *item, struct error *err) {
    flow->result->tally.counts[COUNT_MISSING]++;
    struct item entry = *item;
    entry.kind = ITEM_ENTRY;
    const bool is_wanted = flow->source->tier->missing.bytes.data != NULL ||
                           source_fills_empty_lists(flow->source) ||
                           flow->transfer->sink.takes_missing;
    return !is_wanted || item_store(&flow->missing, &entry, err);
}

static bool is_repeat(struct flow *flow, const struct item *item) {
    struct key_set *claims = &flow->transfer->claims;
    return item->key.length > 0 &&
           (key_set_has(claims, item->key, ANY_TIER) ||
            (source_knows_keys(flow->source) && !key_set_add(claims, item->key, own_salt(flow))));
}

/* Whether an earlier row of this tier gave the key another value. A lookup finds that out itself,
 * as it has all of a key's rows together. */
static bool is_conflict(struct flow *flow, const struct item *item, bool is_claimed_now) {
    const struct source *source = flow->source;
    if (item->kind != ITEM_VALUE || source_knows_keys(source) || source->has_unique_keys ||
        value_takes_many_rows(&source->tier->value) || flow->transfer->sink.needs_only_keys)
        return false;
    bool is_first = is_claimed_now;
    /* The claim may be an earlier tier's or an earlier read's, so then this read's keys are noted.
     */
    if (flow->has_restarted || (flow->index > 0 && is_claimed_now))
        is_first = key_set_add(&flow->values, item->key, 0);
    else if (flow->index > 0 && !key_set_has(&flow->values, item->key, 0))
        return false;
    return key_set_add(&flow->values, item->key, source_fingerprint(source, item)) && !is_first;
}

/* The entry was counted as missing. It gets its empty list after all, or the rows that came since.
 */
static bool deliver_held_list(struct flow *flow, const struct item *item, struct error *err) {
    const struct sink *sink = &flow->transfer->sink;
    uint64_t *counts = flow->result->tally.counts;
    if (!key_set_add(&flow->transfer->claims, item->key, ANY_TIER))
        return true;
    counts[COUNT_MISSING]--;
    if (item->kind == ITEM_BAD)
        return count_bad(flow, item, err);
    counts[COUNT_KEPT] += item->state == KEY_LEFT;
    return item->state == KEY_LEFT || sink->take(sink->context, flow, item, err);
}

bool accounts_deliver(void *context, const struct item *item, struct error *err) {
    struct flow *flow = context;
    struct transfer *transfer = flow->transfer;
    const struct sink *sink = &transfer->sink;
    struct tally *tally = &flow->result->tally;
    if (flow->is_marking && source_fills_empty_lists(flow->source))
        return deliver_held_list(flow, item, err);
    if (flow->is_marking)
        return item->kind != ITEM_MISSING || !key_set_add(&transfer->claims, item->key, ANY_TIER) ||
               sink->take(sink->context, flow, item, err);
    tally->planned +=
        source_knows_keys(flow->source) && item->kind != ITEM_ENTRY && item->earlier_rows > 0;
    /* An item that is still an entry was not looked up, so it does not show that a row exists. */
    flow->has_skipped |= item->kind == ITEM_ENTRY;
    flow->has_rows |=
        item->kind != ITEM_MISSING && item->kind != ITEM_ENTRY && item->key.length > 0;
    const bool has_no_value =
        item->kind == ITEM_MISSING ||
        (item->kind == ITEM_BAD && (!sink->needs_only_keys || item->key.length == 0));
    const bool is_new = has_no_value ? !is_repeat(flow, item)
                                     : key_set_add(&transfer->claims, item->key, claim_salt(flow));
    if (is_conflict(flow, item, is_new))
        return count_bad(flow, &(struct item){ITEM_BAD, .key = item->key, .value = CONFLICT_REASON},
                         err);
    if (!is_new) {
        count_duplicate(flow);
        return true;
    }
    if (has_no_value)
        return item->kind == ITEM_BAD ? count_bad(flow, item, err) : count_missing(flow, item, err);
    flow->claimed++;
    tally->counts[COUNT_KEPT] += item->state == KEY_LEFT;
    return item->state == KEY_LEFT || sink->take(sink->context, flow, item, err);
}
