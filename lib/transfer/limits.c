/* The limits that a command may set on a transfer: bad rows, missing rows and empty tiers. */
#include "transfer/transfer.h"

bool judge_missing(const struct tier *tier, uint64_t missing, uint64_t entries, struct error *err) {
    if (!((double)missing > amount_of(tier->max_missing, (double)entries) + 1e-9))
        return true;
    error_set(err, ERROR_BLOCKED, "%s of %s %s, which is over max_missing",
              show_count(missing).text, show_count(entries).text,
              tier->can.asks_application ? "URLs are missing" : "entries have no row");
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

bool warn_of_bad_row(struct tier_progress *progress, const struct item *item, struct error *err) {
    (void)err;
    struct error fault;
    describe_bad_row(progress->source->tier, item, &fault);
    if (progress->result->tally.counts[COUNT_BAD] <= BAD_ROWS_NAMED)
        session_warn(progress->transfer->session, "%s", fault.message);
    return true;
}

bool limit_bad_rows(struct tier_progress *progress, const struct item *item, struct error *err) {
    const struct tier *tier = progress->source->tier;
    const uint64_t count = progress->result->tally.counts[COUNT_BAD];
    if (count <= tier->write.max_bad_rows)
        return warn_of_bad_row(progress, item, err);
    describe_bad_row(tier, item, err);
    return failure_hint(err, "that makes %s, and write.max_bad_rows is %s",
                        show_counted(count, "bad row").text,
                        show_count(tier->write.max_bad_rows).text);
}

static bool note_row(void *context, const struct item *item, struct error *err) {
    (void)err;
    ((struct tier_progress *)context)->has_rows |= item->kind != ITEM_MISSING;
    return true;
}

/* None of the entries that were looked up has a row, but one of the others may. The first nearly
 * always has, so it is asked for alone. */
static bool seek_any_row(struct tier_progress *progress, struct error *err) {
    struct spool *entries = &progress->source->items;
    struct lookup *lookup = lookup_open((struct lookup){
        progress->source, progress->transfer->settings.pacers, note_row, .context = progress});
    bool ok = true;
    for (uint64_t offset = 0, asked = 0;
         ok && !progress->has_rows && offset < spool_size(entries);) {
        struct item entry;
        ok = item_load(entries, &offset, &entry, err) &&
             (entry.kind != ITEM_ENTRY || lookup_add(lookup, &entry, err)) &&
             (++asked > 1 || lookup_flush(lookup, err));
    }
    ok = ok && lookup_flush(lookup, err);
    lookup_close(lookup);
    return ok;
}

static bool refuse(const struct tier_progress *progress, const struct error *verdict,
                   struct error *err) {
    struct redis *redis = progress->transfer->session->redis;
    return (redis == NULL || redis_drain(redis, err)) && failure_from(err, verdict);
}

bool refuse_empty(struct tier_progress *progress, struct error *err) {
    const struct source *source = progress->source;
    const uint64_t *counts = progress->result->tally.counts;
    /* If every key was kept, no row was read and nothing changed, so no row is searched for. */
    if (counts[COUNT_MISSING] == 0 && counts[COUNT_KEPT] > 0)
        return true;
    if (!progress->has_rows && !source->tier->allow_empty && progress->has_skipped &&
        source_knows_keys(source) && !seek_any_row(progress, err))
        return false;
    struct error verdict;
    return progress->has_rows || source_judge_empty(source, &verdict) ||
           refuse(progress, &verdict, err);
}

bool refuse_empty_or_missing(struct tier_progress *progress, struct error *err) {
    const uint64_t missing = progress->result->tally.counts[COUNT_MISSING];
    struct error verdict;
    return refuse_empty(progress, err) &&
           (judge_missing(progress->source->tier, missing, progress_size(progress), &verdict) ||
            refuse(progress, &verdict, err));
}

bool shares_keys_with_skipped_tier(const struct tier_progress *progress) {
    const struct session *session = progress->transfer->session;
    for (size_t i = 0; session->options->tiers.count > 0 && i < session->plan->tiers.count; i++) {
        const struct tier *other = &session->plan->tiers.at[i];
        if (!names_select(&session->options->tiers, other->name) && other->key.text != NULL &&
            strcmp(other->key.text, progress->source->tier->key.text) == 0)
            return true;
    }
    return false;
}

bool progress_lacks_constant_key(const struct tier_progress *progress) {
    const struct template *key = &progress->source->tier->key;
    return progress->source->tier->can.has_rows && key->text != NULL && key->name_count == 0 &&
           !progress->has_rows &&
           shard_owns(progress->transfer->settings.shard, key->literals[0]) &&
           !key_set_has(&progress->transfer->named_keys, key->literals[0], 0);
}
