#include "transfer/accounts.h"

#include "source/list_lookup.h"

enum { ANY_TIER = 0, BAD_ROWS_NAMED = 20 };

/* An entry without a value must not keep a later tier from writing the key, but its own repeats
 * are still duplicates. So it is remembered under a salt of the tier's own. */
static uint64_t own_salt(const struct flow *flow) {
    return flow->index + 1;
}

/* Without rows there is no telling which tier won a key, so each set of copies has its own claim.
 */
static uint64_t claim_salt(const struct flow *flow) {
    return flow->transfer->sink.role == SINK_USES_KEYS ? flow->source->tier->copies : ANY_TIER;
}

static void count_duplicate(struct flow *flow) {
    if (flow->replayed > 0) {
        flow->replayed--;
        flow->result->tally.planned--;
    } else {
        flow->result->tally.counts[COUNT_DUPLICATE]++;
    }
}

void accounts_restart(struct flow *flow) {
    struct tally *tally = &flow->result->tally;
    tally->planned = flow->replayed = flow->claimed;
    tally->counts[COUNT_DUPLICATE] = tally->counts[COUNT_BAD] = 0;
}

/* Selection sampling: exactly `sample` of the rest, each as likely as any other. */
static bool is_sampled(struct flow *flow) {
    if (flow->sample == UINT64_MAX)
        return true;
    const uint64_t rest = flow->source->count - flow->position + 1;
    const bool chosen = random_below(&flow->transfer->session->random, rest) < flow->sample;
    flow->sample -= chosen;
    return chosen;
}

bool accounts_admit(struct flow *flow, const struct item *item) {
    struct transfer *transfer = flow->transfer;
    if (flow->is_marking)
        return !key_set_has(&transfer->claims, item->key, ANY_TIER);
    if (!shard_owns(transfer->session->options->shard, item->key)) {
        flow->has_skipped = true;
        return false;
    }
    flow->position++;
    flow->result->tally.planned += !flow->result->tally.is_known;
    if (!is_sampled(flow)) {
        if (item->kind !=
            ITEM_BAD) /* a later tier's row for this key is not what Redis should hold */
            key_set_add(&transfer->claims, item->key, ANY_TIER);
        flow->has_skipped = true;
        return false;
    }
    /* Only an earlier tier is worth the lookup: repeats within one are rare, and are caught later.
     */
    if (flow->index == 0 || item->kind != ITEM_ENTRY ||
        !key_set_has(&transfer->claims, item->key, claim_salt(flow)))
        return true;
    count_duplicate(flow);
    flow->has_skipped = true;
    return false;
}

void accounts_expect(const struct flow *flow, struct slice key) {
    key_set_prefetch(&flow->transfer->claims, key, ANY_TIER);
}

static bool count_bad(struct flow *flow, const struct item *item, struct error *err) {
    const struct tier *tier = flow->source->tier;
    const enum sink_role role = flow->transfer->sink.role;
    const uint64_t count = ++flow->result->tally.counts[COUNT_BAD];
    struct error fault;
    error_set(&fault, ERROR_FAILED, "bad row%s%s: %.*s",
              item->key.length > 0 ? " for key "
              : item->note > 0     ? " number "
                                   : "",
              item->key.length > 0 ? show_quoted(item->key).text
              : item->note > 0     ? show_count(item->note).text
                                   : "",
              (int)item->value.length, item->value.data);
    tier_failure(tier, (struct place){0}, &fault);
    if (role == SINK_WRITES && count > tier->write.max_bad_rows) {
        error_hint(&fault, "that makes %s, and write.max_bad_rows is %s",
                   show_counted(count, "bad row").text, show_count(tier->write.max_bad_rows).text);
        return failure_from(err, &fault);
    }
    if (role != SINK_GLANCES && count <= BAD_ROWS_NAMED)
        session_warn(flow->transfer->session, "%s", fault.message);
    return true;
}

static bool count_missing(struct flow *flow, const struct item *item, struct error *err) {
    flow->result->tally.counts[COUNT_MISSING]++;
    struct item entry = *item;
    entry.kind = ITEM_ENTRY;
    const bool is_wanted =
        flow->source->tier->missing.bytes.data != NULL || flow->transfer->sink.role == SINK_CHECKS;
    return !is_wanted || item_store(&flow->missing, &entry, err);
}

static bool is_repeat(struct flow *flow, const struct item *item) {
    struct key_set *claims = &flow->transfer->claims;
    return item->key.length > 0 &&
           (key_set_has(claims, item->key, ANY_TIER) ||
            (tier_has_list(flow->source->tier) && !key_set_add(claims, item->key, own_salt(flow))));
}

bool accounts_deliver(struct flow *flow, const struct item *item, struct error *err) {
    struct transfer *transfer = flow->transfer;
    const struct sink *sink = &transfer->sink;
    struct tally *tally = &flow->result->tally;
    if (flow->is_marking)
        return item->kind != ITEM_MISSING || !key_set_add(&transfer->claims, item->key, ANY_TIER) ||
               sink->take(sink->context, flow, item, err);
    const bool is_from_lookup =
        tier_has_list(flow->source->tier) && item->kind != ITEM_ENTRY && item->key.length > 0;
    tally->planned += is_from_lookup && item->note > 0;
    /* An entry whose key is kept was not looked up, so it is no proof of a row. */
    flow->has_skipped |= item->kind == ITEM_ENTRY;
    flow->has_rows |=
        item->kind != ITEM_MISSING && item->kind != ITEM_ENTRY && item->key.length > 0;
    const bool has_no_value =
        item->kind == ITEM_MISSING ||
        (item->kind == ITEM_BAD && (sink->role != SINK_USES_KEYS || item->key.length == 0));
    if (has_no_value ? is_repeat(flow, item)
                     : !key_set_add(&transfer->claims, item->key, claim_salt(flow))) {
        count_duplicate(flow);
        return true;
    }
    if (has_no_value)
        return item->kind == ITEM_BAD ? count_bad(flow, item, err) : count_missing(flow, item, err);
    flow->claimed++;
    tally->counts[COUNT_KEPT] += item->state == KEY_LEFT;
    return item->state == KEY_LEFT || sink->take(sink->context, flow, item, err);
}

static bool note_row(void *context, const struct item *item, struct error *err) {
    (void)err;
    ((struct flow *)context)->has_rows |= item->kind != ITEM_MISSING;
    return true;
}

/* None of the entries that were looked up has a row, but one of the others may. */
static bool seek_any_row(struct flow *flow, struct error *err) {
    struct spool *entries = &flow->source->items;
    struct lookup *lookup = lookup_create(flow->source, note_row, flow);
    bool ok = true;
    for (uint64_t offset = 0, asked = 0; ok && !flow->has_rows && offset < spool_size(entries);) {
        struct item entry;
        ok = item_load(entries, &offset, &entry, err) &&
             (entry.kind != ITEM_ENTRY || lookup_add(lookup, &entry, err)) &&
             (++asked > 1 || lookup_flush(lookup, err)); /* the first is nearly always enough */
    }
    ok = ok && lookup_flush(lookup, err);
    lookup_free(lookup);
    return ok;
}

bool accounts_judge(struct flow *flow, struct error *err) {
    const struct tier *tier = flow->source->tier;
    const enum sink_role role = flow->transfer->sink.role;
    struct redis *redis = flow->transfer->session->redis;
    const uint64_t missing = flow->result->tally.counts[COUNT_MISSING],
                   entries = flow->source->count;
    if (role != SINK_WRITES && role != SINK_CHECKS)
        return true;
    /* With every key kept, nothing was read and nothing changes, so the database is spared. */
    if (missing == 0 && flow->result->tally.counts[COUNT_KEPT] > 0)
        return true;
    if (!flow->has_rows && !tier->allow_empty && flow->has_skipped && tier_has_list(tier) &&
        !seek_any_row(flow, err))
        return false;
    struct error verdict;
    if (!tier->allow_empty && tier_has_list(tier) && spool_size(&flow->source->items) == 0) {
        error_set(&verdict, ERROR_BLOCKED, "its list is empty");
        error_hint(&verdict, "check what %s; allow_empty: true accepts an empty tier",
                   tier->hot_keys.file != NULL ? show("writes %s", tier->hot_keys.file).text
                                               : "hot_keys gives");
    } else if (!flow->has_rows && !tier->allow_empty) {
        error_set(&verdict, ERROR_BLOCKED, "%s",
                  tier_has_list(tier) ? "none of its entries has a row" : "the query gave no row");
        error_hint(&verdict, "is this the right database? allow_empty: true accepts an empty tier");
    } else if (role == SINK_WRITES &&
               (double)missing > amount_of(tier->max_missing, (double)entries) + 1e-9) {
        error_set(&verdict, ERROR_BLOCKED,
                  "%s of %s entries have no row, which is over max_missing",
                  show_count(missing).text, show_count(entries).text);
    } else {
        return true;
    }
    tier_failure(tier, (struct place){0}, &verdict);
    return (redis == NULL || redis_drain(redis, err)) && failure_from(err, &verdict);
}
