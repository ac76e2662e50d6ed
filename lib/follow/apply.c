#include "follow/apply.h"

#include "base/key_set.h"
#include "bloom/filter.h"
#include "source/keyed.h"
#include "source/source.h"
#include "transfer/limits.h"
#include "write/writer.h"

/* Which keys a tier's list has. */

/* Zero is an empty list. */
struct listed {
    struct key_set keys;
    /* Where the key has `lower`, a row's own spelling may not find it, so the entries are kept. */
    struct spool entries; /* `previous_row` chains those of one key, as an offset plus 1 */
    struct number_map last_entries;
};

struct taking {
    struct listed *listed;
    const struct source *source;
};

static bool take_entry(void *context, const struct item *entry, struct error *err) {
    const struct taking *taking = context;
    struct listed *listed = taking->listed;
    if (entry->kind != ITEM_ENTRY ||
        !shard_owns(taking->source->session->options->shard, entry->key))
        return true;
    if (!taking->source->tier->key.lowers) {
        key_set_add(&listed->keys, entry->key, 0);
        return true;
    }
    if (spool_size(&listed->entries) >= UINT32_MAX)
        return failure(err, ERROR_PLAN,
                       "a list of over 4 GiB cannot be followed if its key has the filter lower");
    uint32_t *last = number_map_at(&listed->last_entries, slice_hash(entry->key, 0));
    struct item linked = *entry;
    linked.previous_row = *last;
    *last = (uint32_t)spool_size(&listed->entries) + 1;
    return item_store(&listed->entries, &linked, err);
}

static void listed_free(struct listed *listed) {
    key_set_free(&listed->keys);
    spool_free(&listed->entries);
    number_map_free(&listed->last_entries);
}

/* Replaces the keys with this shard's entries of `source`. */
static bool listed_take(struct listed *listed, struct source *source, struct error *err) {
    listed_free(listed);
    if (!source->tier->key.lowers)
        key_set_reserve(&listed->keys, source->count);
    return items_visit(&source->items, &source->session->loop, take_entry,
                       &(struct taking){listed, source}, err) &&
           spool_park(&source->items, err);
}

/* Adds what the list has for `entry`'s key to the keyed source, and says whether it has any. */
static bool listed_pass_on(struct listed *listed, const struct item *entry, struct source *keyed,
                           bool *is_listed, struct error *err) {
    if (!keyed->tier->key.lowers) {
        *is_listed = key_set_has(&listed->keys, entry->key, 0);
        return !*is_listed || keyed_add(keyed, entry, err);
    }
    struct item own = {.previous_row =
                           number_map_get(&listed->last_entries, slice_hash(entry->key, 0))};
    *is_listed = own.previous_row != 0;
    while (own.previous_row != 0)
        if (!item_load(&listed->entries, &(uint64_t){own.previous_row - 1}, &own, err) ||
            !keyed_add(keyed, &own, err))
            return false;
    return true;
}

/* Sorts changed keys by tier into those whose rows are read, and those that can only be removed. */

struct changed_keys {
    struct sources keyed; /* their items are the entries to read */
    struct batch_tier {
        struct listed listed;
        struct spool unplanned; /* keys that this tier would not write */
    } * tiers;
    struct buffer changed, shared, recovered;
};

static bool rewrites(const struct source *source) {
    return source->session->plan->follow.on_change == ON_CHANGE_REWRITE;
}

/* The old value must go whoever wrote it or is rebuilding it, unless `keep` spares it for having no
 * TTL. A row that changes while it is read comes again in a later batch, so nothing is rechecked.
 */
static void always_overwrite(struct tier *tier) {
    if (tier->write.existing == EXISTING_UNSET)
        tier->write.existing = EXISTING_OVERWRITE;
    tier->write.recheck = false;
    tier->write.rebuild_lock.key.text = NULL;
}

static bool batch_take_lists(struct changed_keys *batch, const struct sources *sources,
                             struct error *err) {
    for (size_t i = 0; i < sources->count; i++)
        if (sources->at[i].tier->can.finds_any_row && rewrites(&sources->at[i]) &&
            !listed_take(&batch->tiers[i].listed, &sources->at[i], err))
            return false;
    return true;
}

/* Call batch_close even if it fails. */
static bool batch_open(struct changed_keys *batch, const struct sources *sources,
                       struct error *err) {
    *batch = (struct changed_keys){.tiers = allocate(sources->count, sizeof *batch->tiers)};
    return keyed_sources_open(&batch->keyed, sources, always_overwrite, err) &&
           batch_take_lists(batch, sources, err);
}

static void batch_close(struct changed_keys *batch) {
    for (size_t i = 0; i < batch->keyed.count; i++) {
        listed_free(&batch->tiers[i].listed);
        spool_free(&batch->tiers[i].unplanned);
    }
    free(batch->tiers);
    sources_free(&batch->keyed);
    buffer_free(&batch->changed);
    buffer_free(&batch->shared);
    buffer_free(&batch->recovered);
}

static bool add_to_tier(struct changed_keys *batch, size_t index, const struct item *entry,
                        const struct slice *cells, struct error *err) {
    struct source *source = &batch->keyed.at[index];
    struct batch_tier *tier = &batch->tiers[index];
    bool is_listed = false;
    if (source->tier->can.finds_any_row) {
        if (!listed_pass_on(&tier->listed, entry, source, &is_listed, err))
            return false;
    } else if (rewrites(source) && keyed_can_hold(source, cells)) {
        return keyed_add(source, entry, err);
    }
    return is_listed || item_store(&tier->unplanned, &(struct item){.key = entry->key}, err);
}

/* Another template can give the key too, as "cart:{shop}:{id}" gives "cart:acme:7". */
static bool add_by_name(struct changed_keys *batch, size_t index, struct slice key,
                        struct error *err) {
    const struct tier *tier = batch->keyed.at[index].tier;
    struct slice pieces[TEMPLATE_MAX_NAMES], cells[TEMPLATE_MAX_NAMES];
    if (!slice_starts(key, tier->key.literals[0]) ||
        template_match(&tier->key, key, pieces) != MATCH_ONE ||
        key_recover_cells(&tier->key, pieces, cells, &batch->recovered) != RECOVERED ||
        !keyed_can_hold(&batch->keyed.at[index], cells))
        return true;
    const struct item entry = keyed_entry(tier, cells, &batch->shared);
    return add_to_tier(batch, index, &entry, cells, err);
}

/* The key goes to every tier that can name it, since any of them may be the first that has it. */
static bool batch_add(struct changed_keys *batch, size_t tier, const struct slice *cells,
                      struct error *err) {
    const struct source *own = &batch->keyed.at[tier];
    for (size_t i = 0; i < own->tier->key.name_count; i++)
        if (cells[i].data == NULL)
            return true;
    const struct item entry = keyed_entry(own->tier, cells, &batch->changed);
    if (!shard_owns(own->session->options->shard, entry.key))
        return true;
    for (size_t i = 0; i < batch->keyed.count; i++) {
        const struct source *source = &batch->keyed.at[i];
        if (!keyed_has_rows(source))
            continue;
        const bool is_alike = i == tier || strcmp(source->tier->key.text, own->tier->key.text) == 0;
        if (is_alike ? !add_to_tier(batch, i, &entry, cells, err)
                     : own->form->may_clash && !add_by_name(batch, i, entry.key, err))
            return false;
    }
    return true;
}

static void batch_clear(struct changed_keys *batch) {
    keyed_sources_clear(&batch->keyed);
    for (size_t i = 0; i < batch->keyed.count; i++)
        spool_clear(&batch->tiers[i].unplanned);
}

static const double REVIEW_SECONDS = 60, LOOK_SECONDS = 1;

struct apply {
    struct session *session;
    struct changed_keys batch;
    struct bloom_filters filters;
    struct bloom_additions *additions; /* for each of the plan's filters; no `filter` if not ours */
    struct writer writer;
    struct tier_result *results; /* of the batch */
    struct apply_tier {
        struct apply *apply;
        const struct tier *rule;
        struct apply_counts counts;
        uint64_t removed; /* in the batch */
        /* A tier with the same key and other `copies` may take the key over. This tier's copies are
         * then removed before anything is written. */
        bool removes_first;
    } * tiers;
    struct key_set removals; /* of the batch, by their number of copies */
    struct key_set *noted;   /* may be NULL */
    struct observation observation;
    double reviewed_at, looked_at;
    uint64_t losses;
    bool is_blocked, has_warned_of_block;
    struct buffer name;
};

static void on_removed(void *context, uint64_t tag, struct slice name, const reply *answer) {
    (void)tag;
    struct apply_tier *tier = context;
    uint64_t copy;
    if (!store_take_discard(tier->apply->session->redis, tier->rule, answer))
        return;
    store_announce(tier->rule, tier->apply->session->redis, name);
    key_copy_split(&name, tier->rule->copies, &copy);
    tier->removed += copy <= 1;
}

static void note_key(const struct apply *apply, const struct item *item) {
    if (apply->noted != NULL)
        key_set_add(apply->noted, item->key, 0);
}

static bool remove_key(void *context, const struct item *item, struct error *err) {
    struct apply_tier *tier = context;
    struct apply *apply = tier->apply;
    struct session *session = apply->session;
    const struct store_call call = {
        session->redis, tier->rule, item->key, &apply->name,
        .request = {.handler = on_removed, .context = tier, .lasting = true}};
    note_key(apply, item);
    return !key_set_add(&apply->removals, item->key, tier->rule->copies) ||
           (session_pace(session, &session->key_pacer, tier_copies(tier->rule), err) &&
            store_discard(&call, session->redis_settings.proxy, err));
}

static bool remove_unless_written(void *context, const struct item *item, struct error *err) {
    const struct apply_tier *tier = context;
    return counts_has_key(&tier->apply->writer.transfer, item->key) ||
           remove_key(context, item, err);
}

/* A key that Redis has no room for is removed, and so is the rest of the batch if Redis is not
 * keeping up. Stopping would leave the old values to be served. */
static bool take(void *context, struct tier_progress *progress, const struct item *item,
                 struct error *err) {
    struct apply *apply = context;
    note_key(apply, item);
    if (!apply->is_blocked) {
        struct item changed = *item;
        changed.state = KEY_CHANGED;
        if (writer_put(&apply->writer, progress, &changed, err))
            return true;
        if (err->kind != ERROR_BLOCKED)
            return false;
        if (!apply->has_warned_of_block)
            session_warn(apply->session, "removing changed keys instead of writing them: %s",
                         err->message);
        apply->has_warned_of_block = true;
        apply->is_blocked = !apply->writer.room.has_refused;
        apply->writer.room.has_refused = false;
        *err = (struct error){0};
    }
    return remove_key(&apply->tiers[progress->index], item, err);
}

/* In the last pass a bad row has claimed its key, so nothing else would remove it. */
static bool take_bad_row(struct tier_progress *progress, const struct item *item,
                         struct error *err) {
    struct apply *apply = progress->transfer->sink.context;
    struct apply_tier *tier = &apply->tiers[progress->index];
    return (tier->counts.bad >= BAD_ROWS_NAMED || warn_of_bad_row(progress, item, err)) &&
           (!progress->is_marking || remove_key(tier, item, err));
}

static bool remove_all(struct apply *apply, size_t index, item_handler *remove, struct error *err) {
    struct source *source = &apply->batch.keyed.at[index];
    struct loop *loop = &apply->session->loop;
    const bool is_all_written = apply->writer.transfer.tiers[index].claimed == source->total;
    return items_visit(&apply->batch.tiers[index].unplanned, loop, remove, &apply->tiers[index],
                       err) &&
           (is_all_written || items_visit(&source->items, loop, remove, &apply->tiers[index], err));
}

/* Redis's INFO is not read for each batch, since that would double the time of a small one. */
static bool review(struct apply *apply, struct error *err) {
    struct session *session = apply->session;
    const bool has_lost = redis_losses(session->redis) != apply->losses;
    if (clock_now() < apply->looked_at + LOOK_SECONDS && !has_lost)
        return true;
    if (!redis_observe(session->redis, OBSERVE_PRIMARIES, &apply->observation, err))
        return false;
    apply->looked_at = clock_now();
    room_start(&apply->writer.room, &apply->observation);
    if (clock_now() < apply->reviewed_at + REVIEW_SECONDS && !has_lost)
        return true;
    writer_watch(&apply->writer, &apply->observation);
    tier_ttls_forget_past(&apply->writer.tier_ttls);
    apply->reviewed_at = clock_now();
    apply->losses = redis_losses(session->redis);
    return true;
}

static bool write_batch(struct apply *apply, struct error *err) {
    struct transfer *transfer = &apply->writer.transfer;
    apply->is_blocked = false;
    for (size_t i = 0; i < transfer->tier_count; i++)
        if (apply->tiers[i].removes_first && !remove_all(apply, i, remove_key, err))
            return false;
    if (!transfer_until(transfer, 100, err))
        return false;
    for (size_t i = 0; i < transfer->tier_count; i++)
        if (!remove_all(apply, i, remove_unless_written, err))
            return false;
    return redis_drain(apply->session->redis, err);
}

static void count_batch(struct apply *apply, enum apply_pass pass) {
    for (size_t i = 0; i < apply->batch.keyed.count; i++) {
        struct apply_tier *tier = &apply->tiers[i];
        const uint64_t *counts = apply->results[i].tally.counts;
        if (pass == APPLY_AGAIN) {
            tier->counts.repeated += counts[COUNT_WRITTEN] + counts[COUNT_MARKERS] + tier->removed;
        } else {
            tier->counts.written += counts[COUNT_WRITTEN];
            tier->counts.markers += counts[COUNT_MARKERS];
            tier->counts.bad += counts[COUNT_BAD];
            tier->counts.removed += tier->removed;
        }
        tier->removed = 0;
    }
}

bool apply_run(struct apply *apply, enum apply_pass pass, struct error *err) {
    for (size_t i = 0; i < apply->session->plan->blooms.count; i++)
        if (!bloom_additions_send(&apply->additions[i], err))
            return false;
    writer_next_batch(&apply->writer);
    const bool ok = review(apply, err) && write_batch(apply, err);
    count_batch(apply, pass);
    batch_clear(&apply->batch);
    key_set_free(&apply->removals);
    return ok;
}

bool apply_add(struct apply *apply, size_t tier, const struct slice *cells, struct error *err) {
    return batch_add(&apply->batch, tier, cells, err);
}

bool apply_add_id(struct apply *apply, size_t filter, struct slice id, struct error *err) {
    return apply->additions[filter].filter == NULL ||
           bloom_additions_note(&apply->additions[filter], id, err);
}

bool apply_take_lists(struct apply *apply, const struct sources *sources, struct error *err) {
    return batch_take_lists(&apply->batch, sources, err);
}

void apply_note_keys(struct apply *apply, struct key_set *keys) {
    apply->noted = keys;
}

const struct apply_counts *apply_counts(const struct apply *apply, size_t tier) {
    return &apply->tiers[tier].counts;
}

static bool shares_keys_with_other_copies(const struct sources *sources, const struct tier *tier) {
    for (const struct source *other = sources->at; other < sources->at + sources->count; other++)
        if (keyed_has_rows(other) && other->tier->copies != tier->copies &&
            strcmp(other->tier->key.text, tier->key.text) == 0)
            return true;
    return false;
}

/* Opening the filters would clear what an earlier pass has reported of them. */
static bool open_filters(struct apply *apply, struct error *err) {
    struct session *session = apply->session;
    struct result *result = session->result;
    struct bloom_result *reported = result->filters;
    result->filters = NULL;
    const bool ok = bloom_filters_open(&apply->filters, session, err);
    if (ok && reported != NULL)
        result->filters = reported;
    for (size_t i = 0; i < apply->filters.count; i++) {
        struct bloom_filter *filter = &apply->filters.at[i];
        filter->result = &result->filters[i];
        apply->additions[filter->rule - session->plan->blooms.at].filter = filter;
    }
    return ok;
}

struct apply *apply_open(struct session *session, const struct sources *sources,
                         struct error *err) {
    struct apply *apply = allocate(1, sizeof *apply);
    apply->session = session;
    apply->additions = allocate(session->plan->blooms.count, sizeof *apply->additions);
    apply->results = allocate(sources->count, sizeof *apply->results);
    apply->tiers = allocate(sources->count, sizeof *apply->tiers);
    apply->reviewed_at = apply->looked_at = -NEVER;
    if (!batch_open(&apply->batch, sources, err) || !open_filters(apply, err)) {
        apply_close(apply);
        return NULL;
    }
    const struct sources *keyed = &apply->batch.keyed;
    for (size_t i = 0; i < keyed->count; i++)
        apply->tiers[i] = (struct apply_tier){
            apply, keyed->at[i].tier,
            .removes_first = keyed_has_rows(&keyed->at[i]) &&
                             shares_keys_with_other_copies(keyed, keyed->at[i].tier)};
    writer_open_for_batches(
        &apply->writer, session, keyed, apply->results,
        (struct sink){.take = take, .judge_bad_row = take_bad_row, .context = apply});
    return apply;
}

void apply_close(struct apply *apply) {
    if (apply == NULL)
        return;
    if (apply->writer.session != NULL)
        writer_close(&apply->writer);
    for (size_t i = 0; i < apply->session->plan->blooms.count; i++)
        bloom_additions_free(&apply->additions[i]);
    bloom_filters_free(&apply->filters);
    batch_close(&apply->batch);
    key_set_free(&apply->removals);
    observation_free(&apply->observation);
    buffer_free(&apply->name);
    free(apply->additions);
    free(apply->results);
    free(apply->tiers);
    free(apply);
}
