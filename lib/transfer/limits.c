#include "transfer/limits.h"

bool judge_missing(const struct tier *tier, uint64_t missing, uint64_t entries, struct error *err) {
    if (!((double)missing > amount_of(tier->max_missing, (double)entries) + 1e-9))
        return true;
    error_set(err, ERROR_BLOCKED, "%s of %s entries have no row, which is over max_missing",
              show_count(missing).text, show_count(entries).text);
    return tier_failure(tier, (struct place){0}, err);
}

static void describe_bad_row(const struct tier *tier, const struct item *item, struct error *err) {
    const bool has_key = item->key.length > 0, has_number = item->row_number > 0;
    error_set(err, ERROR_FAILED, "bad row%s%s: %.*s",
              has_key      ? " for key "
              : has_number ? " number "
                           : "",
              has_key      ? show_quoted(item->key).text
              : has_number ? show_count(item->row_number).text
                           : "",
              (int)item->value.length, item->value.data);
    tier_failure(tier, (struct place){0}, err);
}

bool warn_of_bad_row(struct flow *flow, const struct item *item, struct error *err) {
    (void)err;
    struct error fault;
    describe_bad_row(flow->source->tier, item, &fault);
    if (flow->result->tally.counts[COUNT_BAD] <= BAD_ROWS_NAMED)
        session_warn(flow->transfer->session, "%s", fault.message);
    return true;
}

bool limit_bad_rows(struct flow *flow, const struct item *item, struct error *err) {
    const struct tier *tier = flow->source->tier;
    const uint64_t count = flow->result->tally.counts[COUNT_BAD];
    if (count <= tier->write.max_bad_rows)
        return warn_of_bad_row(flow, item, err);
    describe_bad_row(tier, item, err);
    return failure_hint(err, "that makes %s, and write.max_bad_rows is %s",
                        show_counted(count, "bad row").text,
                        show_count(tier->write.max_bad_rows).text);
}

static bool note_row(void *context, const struct item *item, struct error *err) {
    (void)err;
    ((struct flow *)context)->has_rows |= item->kind != ITEM_MISSING;
    return true;
}

/* None of the entries that were looked up has a row, but one of the others may. */
static bool seek_any_row(struct flow *flow, struct error *err) {
    struct spool *entries = &flow->source->items;
    struct lookup *lookup =
        source_lookup_open(flow->source, flow->transfer->settings.pacers, note_row, NULL, flow);
    bool ok = true;
    for (uint64_t offset = 0, asked = 0; ok && !flow->has_rows && offset < spool_size(entries);) {
        struct item entry;
        ok = item_load(entries, &offset, &entry, err) &&
             (entry.kind != ITEM_ENTRY || source_lookup_add(flow->source, lookup, &entry, err)) &&
             (++asked > 1 ||
              source_lookup_flush(flow->source, lookup, err)); /* the first nearly always has one */
    }
    ok = ok && source_lookup_flush(flow->source, lookup, err);
    source_lookup_close(flow->source, lookup);
    return ok;
}

static bool refuse(const struct flow *flow, const struct error *verdict, struct error *err) {
    struct redis *redis = flow->transfer->session->redis;
    return (redis == NULL || redis_drain(redis, err)) && failure_from(err, verdict);
}

bool refuse_empty(struct flow *flow, struct error *err) {
    const struct source *source = flow->source;
    const uint64_t *counts = flow->result->tally.counts;
    /* If every key was kept, no row was read and nothing changed, so no row is searched for. */
    if (counts[COUNT_MISSING] == 0 && counts[COUNT_KEPT] > 0)
        return true;
    if (!flow->has_rows && !source->tier->allow_empty && flow->has_skipped &&
        source_knows_keys(source) && !seek_any_row(flow, err))
        return false;
    struct error verdict;
    return flow->has_rows || source_judge_empty(source, &verdict) || refuse(flow, &verdict, err);
}

bool refuse_empty_or_missing(struct flow *flow, struct error *err) {
    const uint64_t missing = flow->result->tally.counts[COUNT_MISSING];
    struct error verdict;
    return refuse_empty(flow, err) &&
           (judge_missing(flow->source->tier, missing, flow_size(flow), &verdict) ||
            refuse(flow, &verdict, err));
}

bool flow_shares_keys(const struct flow *flow) {
    const struct session *session = flow->transfer->session;
    for (size_t i = 0; session->options->tiers.count > 0 && i < session->plan->tiers.count; i++) {
        const struct tier *other = &session->plan->tiers.at[i];
        if (!names_select(&session->options->tiers, other->name) && other->key.text != NULL &&
            strcmp(other->key.text, flow->source->tier->key.text) == 0)
            return true;
    }
    return false;
}

bool flow_lacks_constant_key(const struct flow *flow) {
    const struct template *key = &flow->source->tier->key;
    return flow->source->tier->can.has_rows && key->text != NULL && key->name_count == 0 &&
           !flow->has_rows && shard_owns(flow->transfer->settings.shard, key->literals[0]) &&
           !key_set_has(&flow->transfer->claims, key->literals[0], 0);
}
