/* Counts what becomes of each item, so that the report adds up. */
#include "transfer/transfer.h"

enum { ANY_TIER = 0 };

/* An entry that has no value leaves its key free for a later tier, but a repeat of it in its own
 * tier is still a duplicate. So its claim has a salt that no other tier uses. */
static uint64_t own_salt(const struct tier_progress *progress) {
    return progress->index + 1;
}

/* A sink that reads no rows cannot know which tier wrote a shared key. So it gets the key once for
 * each different number of `copies`, and thereby every name that the key may have. */
static uint64_t naming_salt(const struct tier_progress *progress) {
    if (progress->source->tier->can.asks_application) /* another tier may send other headers */
        return ~own_salt(progress);
    return progress->transfer->sink.needs_only_keys ? progress->source->tier->copies : ANY_TIER;
}

static void count_duplicate(struct tier_progress *progress) {
    if (progress->replayed > 0) {
        progress->replayed--;
        progress->result->tally.planned--;
    } else {
        progress->result->tally.counts[COUNT_DUPLICATE]++;
    }
}

void counts_restart(struct tier_progress *progress) {
    struct tally *tally = &progress->result->tally;
    tally->planned = progress->replayed = progress->claimed;
    key_set_free(&progress->values); /* the rows may have changed */
    progress->has_restarted = true;
    tally->counts[COUNT_DUPLICATE] = tally->counts[COUNT_BAD] = 0;
}

/* Chooses exactly `sample` of the remaining items, each as likely as any other. */
static bool is_sampled(struct tier_progress *progress) {
    if (progress->sample == UINT64_MAX)
        return true;
    const uint64_t rest = progress_size(progress) - progress->position + 1;
    const bool chosen = random_below(progress->transfer->settings.random, rest) < progress->sample;
    progress->sample -= chosen;
    return chosen;
}

bool counts_admit(struct tier_progress *progress, const struct item *item) {
    struct transfer *transfer = progress->transfer;
    if (progress->is_marking)
        return !key_set_has(&transfer->named_keys, item->key, ANY_TIER);
    if (!source_owns(progress->source, transfer->settings.shard, item->key)) {
        progress->has_skipped = true;
        return false;
    }
    progress->position++;
    progress->result->tally.planned += !progress->result->tally.is_known;
    if (!is_sampled(progress)) {
        /* The key is still this tier's, so a later tier's row must not be taken for it. */
        if (item->kind != ITEM_BAD)
            key_set_add(&transfer->named_keys, item->key, ANY_TIER);
        progress->has_skipped = true;
        return false;
    }
    /* Skips the lookup of a key that an earlier tier has. Other duplicates are found on delivery.
     */
    if (progress->index == 0 || item->kind != ITEM_ENTRY ||
        !key_set_has(&transfer->named_keys, item->key, naming_salt(progress)))
        return true;
    count_duplicate(progress);
    progress->has_skipped = true;
    return false;
}

bool counts_has_key(const struct transfer *transfer, struct slice key) {
    return key_set_has(&transfer->named_keys, key, ANY_TIER);
}

static bool count_bad(struct tier_progress *progress, const struct item *item, struct error *err) {
    const struct sink *sink = &progress->transfer->sink;
    progress->result->tally.counts[COUNT_BAD]++;
    return sink->judge_bad_row == NULL || sink->judge_bad_row(progress, item, err);
}

static bool count_missing(struct tier_progress *progress, const struct item *item,
                          struct error *err) {
    progress->result->tally.counts[COUNT_MISSING]++;
    struct item entry = *item;
    entry.kind = ITEM_ENTRY;
    const bool is_wanted = progress->source->tier->missing.bytes.data != NULL ||
                           source_fills_empty_lists(progress->source) ||
                           progress->transfer->sink.takes_missing;
    return !is_wanted || item_store(&progress->missing, &entry, err);
}

static bool is_repeat(struct tier_progress *progress, const struct item *item) {
    struct key_set *named_keys = &progress->transfer->named_keys;
    return item->key.length > 0 && (key_set_has(named_keys, item->key, ANY_TIER) ||
                                    (source_knows_keys(progress->source) &&
                                     !key_set_add(named_keys, item->key, own_salt(progress))));
}

/* Whether an earlier row of this tier gave the key another value. A lookup finds that out itself,
 * as it has all of a key's rows together. */
static bool is_conflict(struct tier_progress *progress, const struct item *item,
                        bool is_named_now) {
    const struct source *source = progress->source;
    if (item->kind != ITEM_VALUE || source_knows_keys(source) || source->has_unique_keys ||
        value_takes_many_rows(&source->tier->value) || progress->transfer->sink.needs_only_keys)
        return false;
    bool is_first = is_named_now;
    /* The claim may be an earlier tier's or an earlier read's, so then this read's keys are noted.
     */
    if (progress->has_restarted || (progress->index > 0 && is_named_now))
        is_first = key_set_add(&progress->values, item->key, 0);
    else if (progress->index > 0 && !key_set_has(&progress->values, item->key, 0))
        return false;
    return key_set_add(&progress->values, item->key, source_fingerprint(source, item)) && !is_first;
}

/* The entry was counted as missing. It gets its empty list after all, or the rows that came since.
 */
static bool deliver_held_list(struct tier_progress *progress, const struct item *item,
                              struct error *err) {
    const struct sink *sink = &progress->transfer->sink;
    uint64_t *counts = progress->result->tally.counts;
    if (!key_set_add(&progress->transfer->named_keys, item->key, ANY_TIER))
        return true;
    counts[COUNT_MISSING]--;
    if (item->kind == ITEM_BAD)
        return count_bad(progress, item, err);
    counts[COUNT_KEPT] += item->state == KEY_LEFT;
    return item->state == KEY_LEFT || sink->take(sink->context, progress, item, err);
}

bool counts_deliver(void *context, const struct item *item, struct error *err) {
    struct tier_progress *progress = context;
    struct transfer *transfer = progress->transfer;
    const struct sink *sink = &transfer->sink;
    struct tally *tally = &progress->result->tally;
    if (progress->is_marking && source_fills_empty_lists(progress->source))
        return deliver_held_list(progress, item, err);
    if (progress->is_marking)
        return item->kind != ITEM_MISSING ||
               !key_set_add(&transfer->named_keys, item->key, ANY_TIER) ||
               sink->take(sink->context, progress, item, err);
    tally->planned +=
        source_knows_keys(progress->source) && item->kind != ITEM_ENTRY && item->earlier_rows > 0;
    /* An item that is still an entry was not looked up, so it does not show that a row exists. */
    progress->has_skipped |= item->kind == ITEM_ENTRY;
    progress->has_rows |=
        item->kind != ITEM_MISSING && item->kind != ITEM_ENTRY && item->key.length > 0;
    const bool has_no_value =
        item->kind == ITEM_MISSING ||
        (item->kind == ITEM_BAD && (!sink->needs_only_keys || item->key.length == 0));
    const bool is_new = has_no_value
                            ? !is_repeat(progress, item)
                            : key_set_add(&transfer->named_keys, item->key, naming_salt(progress));
    if (is_conflict(progress, item, is_new))
        return count_bad(progress,
                         &(struct item){ITEM_BAD, .key = item->key, .value = CONFLICT_REASON}, err);
    if (!is_new) {
        count_duplicate(progress);
        return true;
    }
    if (has_no_value)
        return item->kind == ITEM_BAD ? count_bad(progress, item, err)
                                      : count_missing(progress, item, err);
    progress->claimed++;
    tally->counts[COUNT_KEPT] += item->state == KEY_LEFT;
    return item->state == KEY_LEFT || sink->take(sink->context, progress, item, err);
}
