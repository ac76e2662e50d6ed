#include "follow/apply.h"

#include "follow/key_search.h"
#include "source/keyed.h"
#include "transfer/transfer.h"
#include "write/writer.h"

static const double REVIEW_SECONDS = 60, LOOK_SECONDS = 1;

/* The keys that a tier's list names. */
struct listed_keys {
    const struct source *source; /* while it is filled */
    struct key_set names;
    /* Where the key has `lower`, a row's own spelling may not find it, so the entries are kept. */
    struct spool entries; /* `previous_row` chains those of one key, as an offset plus 1 */
    struct number_map last_entries;
};

struct apply_tier {
    struct apply *apply;
    const struct tier *rule;
    struct source *source;  /* its items are the batch's entries to read */
    struct spool unplanned; /* the batch's keys that this tier would not write */
    struct apply_counts counts;
    /* A tier with the same key and other `copies` may take the key over. This tier's copies are
     * then removed before anything is written. */
    bool removes_first;
    bool has_seen_colons; /* in a text id */

    struct listed_keys listed;
    struct roster roster;
    struct spool doubted; /* the batch's keys that go unless the plan has them */
};

struct apply {
    struct session *session;
    struct sources keyed;
    struct apply_tier *tiers;
    struct bloom_filters filters;
    struct bloom_additions *additions; /* for each of the plan's filters; no `filter` if not ours */
    struct writer writer;
    struct tier_result *results; /* of the batch */
    struct key_set firsts;       /* the keys that the batch has not only for a second pass */
    struct key_set removals;     /* of the batch, by their number of copies */
    void (*tell)(void *context, struct slice key); /* may be NULL */
    void *tell_context;
    struct observation observation;
    double reviewed_at, looked_at;
    uint64_t losses;
    bool is_blocked, has_warned_of_block;
    struct buffer changed, shared, recovered;
};

static bool take_entry(void *context, const struct item *entry, struct error *err) {
    struct listed_keys *listed = context;
    if (entry->kind != ITEM_ENTRY ||
        !shard_owns(listed->source->session->options->shard, entry->key))
        return true;
    if (!listed->source->tier->key.lowers) {
        key_set_add(&listed->names, entry->key, 0);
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

static void listed_keys_free(struct listed_keys *listed) {
    key_set_free(&listed->names);
    spool_free(&listed->entries);
    number_map_free(&listed->last_entries);
}

static bool rewrites(const struct apply *apply) {
    return apply->session->plan->follow.on_change == ON_CHANGE_REWRITE;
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

/* Changes may be applied while it waits, so the old list serves until the new one is whole. */
bool apply_take_lists(struct apply *apply, const struct sources *sources, struct error *err) {
    for (size_t i = 0; i < sources->count; i++) {
        struct source *source = &sources->at[i];
        if (!source->tier->can.finds_any_row || !rewrites(apply))
            continue;
        SCOPED(listed_keys) listed = {.source = source};
        if (!items_visit(&source->items, &source->session->loop, take_entry, &listed, err) ||
            !spool_park(&source->items, err))
            return false;
        const struct listed_keys former = apply->tiers[i].listed;
        apply->tiers[i].listed = listed;
        listed = former;
    }
    return true;
}

/* A changed key's row is read if the tier would write it. Otherwise the key can only be removed. */
static bool add_to_tier(struct apply_tier *tier, const struct item *entry,
                        const struct slice *cells, struct error *err) {
    if (tier->rule->can.finds_any_row
            ? key_set_has(&tier->listed.names, entry->key, 0)
            : rewrites(tier->apply) && keyed_can_hold(tier->source, cells))
        return keyed_add(tier->source, entry, err);
    struct item own = {.previous_row =
                           number_map_get(&tier->listed.last_entries, slice_hash(entry->key, 0))};
    if (own.previous_row == 0)
        return item_store(&tier->unplanned, &(struct item){.key = entry->key}, err);
    while (own.previous_row != 0)
        if (!item_load(&tier->listed.entries, &(uint64_t){own.previous_row - 1}, &own, err) ||
            !keyed_add(tier->source, &own, err))
            return false;
    return true;
}

/* Another template can give the key too, as "cart:{shop}:{id}" gives "cart:acme:7". */
static bool add_by_name(struct apply_tier *tier, struct slice key, struct error *err) {
    struct slice pieces[TEMPLATE_MAX_NAMES], cells[TEMPLATE_MAX_NAMES];
    if (template_match(&tier->rule->key, key, pieces) != MATCH_ONE ||
        key_recover_cells(&tier->rule->key, pieces, cells, &tier->apply->recovered) != RECOVERED ||
        !keyed_can_hold(tier->source, cells))
        return true;
    const struct item entry = keyed_entry(tier->rule, cells, &tier->apply->shared);
    return add_to_tier(tier, &entry, cells, err);
}

static void note_colons(struct apply_tier *tier, struct slice key) {
    tier->has_seen_colons = tier->has_seen_colons || key_has_colon_in_id(tier->source, key);
}

bool apply_has_seen_colons(const struct apply *apply, size_t tier) {
    return apply->tiers[tier].has_seen_colons;
}

/* The key goes to every tier that can name it, since any of them may be the first that has it. */
bool apply_add(struct apply *apply, struct mark mark, bool is_again, struct error *err) {
    struct slice cells[TEMPLATE_MAX_NAMES];
    if (mark.target >= apply->keyed.count) {
        struct bloom_additions *additions = &apply->additions[mark.target - apply->keyed.count];
        return is_again || additions->filter == NULL ||
               bloom_additions_note(additions, slice_split(&mark.parts, '\0'), err);
    }
    struct apply_tier *own = &apply->tiers[mark.target];
    parts_split(mark.parts, own->rule->key.name_count, cells);
    const struct item entry = keyed_entry(own->rule, cells, &apply->changed);
    if (!shard_owns(apply->session->options->shard, entry.key))
        return true;
    if (!is_again)
        key_set_add(&apply->firsts, entry.key, 0);
    if (mark.kind == MARK_UNPLANNED && rewrites(apply))
        return item_store(&own->doubted, &(struct item){.key = entry.key}, err);
    note_colons(own, entry.key);
    FOR_EACH (other, apply->tiers, apply->keyed.count) {
        if (!other->source->tier->can.has_rows)
            continue;
        const bool is_alike = strcmp(other->rule->key.text, own->rule->key.text) == 0;
        if (is_alike ? !add_to_tier(other, &entry, cells, err)
                     : own->source->form->may_clash && !add_by_name(other, entry.key, err))
            return false;
    }
    return true;
}

static bool is_first(const struct apply *apply, const struct item *item) {
    return key_set_has(&apply->firsts, item->key, 0);
}

static void note_key(const struct apply *apply, const struct item *item) {
    if (apply->tell != NULL)
        apply->tell(apply->tell_context, item->key);
}

static bool discard(struct apply_tier *tier, const struct item *item, struct error *err) {
    struct apply *apply = tier->apply;
    return !key_set_add(&apply->removals, item->key, tier->rule->copies) ||
           writer_remove(&apply->writer.tiers[tier - apply->tiers], item->key,
                         is_first(apply, item) ? COUNT_REMOVED : COUNT_INVALIDATED, err);
}

static bool remove_key(void *context, const struct item *item, struct error *err) {
    struct apply_tier *tier = context;
    note_key(tier->apply, item);
    return discard(tier, item, err);
}

/* Nothing is noted, since a pass that is under way may yet find the key to be the plan's. */
static bool remove_unless_planned(void *context, const struct item *item, struct error *err) {
    struct apply_tier *own = context;
    FOR_EACH (tier, own->apply->tiers, own->apply->keyed.count)
        if (key_set_has(&tier->roster.known, item->key, 0) ||
            key_set_has(&tier->listed.names, item->key, 0) ||
            number_map_get(&tier->listed.last_entries, slice_hash(item->key, 0)) > 0)
            return true;
    return discard(own, item, err);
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
    if (!apply_note_planned(apply, progress->index, item->key, err))
        return false;
    if (!apply->is_blocked) {
        struct item changed = *item;
        changed.state = KEY_CHANGED;
        if (is_first(apply, item)
                ? writer_put(&apply->writer, progress, &changed, err)
                : writer_rewrite(&apply->writer.tiers[progress->index], item, err))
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
    tier->counts.bad += item->key.length == 0 || is_first(apply, item);
    return (tier->counts.bad > BAD_ROWS_NAMED || warn_of_bad_row(progress, item, err)) &&
           (!progress->is_marking || remove_key(tier, item, err));
}

static bool remove_all(struct apply *apply, size_t index, item_handler *remove, struct error *err) {
    struct source *source = &apply->keyed.at[index];
    struct loop *loop = &apply->session->loop;
    const bool is_all_written = apply->writer.transfer.tiers[index].claimed == source->total;
    return items_visit(&apply->tiers[index].unplanned, loop, remove, &apply->tiers[index], err) &&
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
        if (!remove_all(apply, i, remove_unless_written, err) ||
            !items_visit(&apply->tiers[i].doubted, &apply->session->loop, remove_unless_planned,
                         &apply->tiers[i], err))
            return false;
    return redis_drain(apply->session->redis, err);
}

/* A first write counts as a change too, and a marker as a removal. */
static void end_batch(struct apply *apply) {
    FOR_EACH (tier, apply->tiers, apply->keyed.count) {
        const uint64_t *counts = apply->results[tier - apply->tiers].tally.counts;
        tier->counts.written += counts[COUNT_WRITTEN];
        tier->counts.markers += counts[COUNT_MARKERS];
        tier->counts.removed += counts[COUNT_REMOVED] - counts[COUNT_MARKERS];
        tier->counts.repeated +=
            counts[COUNT_CHANGED] - counts[COUNT_WRITTEN] + counts[COUNT_INVALIDATED];
        spool_clear(&tier->unplanned);
        spool_clear(&tier->doubted);
    }
    keyed_sources_clear(&apply->keyed);
    key_set_free(&apply->firsts);
    key_set_free(&apply->removals);
}

bool apply_run(struct apply *apply, struct error *err) {
    for (size_t i = 0; i < apply->session->plan->blooms.count; i++)
        if (!bloom_additions_send(&apply->additions[i], err))
            return false;
    writer_next_batch(&apply->writer);
    const bool ok = review(apply, err) && write_batch(apply, err);
    end_batch(apply);
    return ok;
}

void apply_tell_keys(struct apply *apply, void (*tell)(void *context, struct slice key),
                     void *context) {
    apply->tell = tell;
    apply->tell_context = context;
}

bool apply_note_planned(struct apply *apply, size_t tier, struct slice key, struct error *err) {
    const struct abilities *can = &apply->session->plan->tiers.at[tier].can;
    if (can->has_rows)
        note_colons(&apply->tiers[tier], key);
    return !can->has_rows || can->finds_any_row || roster_add(&apply->tiers[tier].roster, key, err);
}

struct roster *apply_roster(struct apply *apply, size_t tier) {
    return &apply->tiers[tier].roster;
}

bool apply_share_keys(const struct apply *apply, size_t tier, size_t other) {
    const struct source *a = &apply->keyed.at[tier], *b = &apply->keyed.at[other];
    return a->tier->can.has_rows && b->tier->can.has_rows &&
           (strcmp(a->tier->key.text, b->tier->key.text) == 0 ||
            (a->form->may_clash && b->form->may_clash));
}

const struct apply_counts *apply_counts(const struct apply *apply, size_t tier) {
    return &apply->tiers[tier].counts;
}

static bool shares_keys_with_other_copies(const struct sources *sources, const struct tier *tier) {
    FOR_EACH (other, sources->at, sources->count)
        if (other->tier->can.has_rows && other->tier->copies != tier->copies &&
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

struct apply *apply_create(struct session *session) {
    const struct plan *plan = session->plan;
    struct apply *apply = allocate(1, sizeof *apply);
    apply->session = session;
    apply->additions = allocate(plan->blooms.count, sizeof *apply->additions);
    apply->results = allocate(plan->tiers.count, sizeof *apply->results);
    apply->tiers = allocate(plan->tiers.count, sizeof *apply->tiers);
    return apply;
}

static void drop_queries(struct apply *apply) {
    if (apply->writer.session != NULL)
        writer_close(&apply->writer);
    FOR_EACH (additions, apply->additions, apply->session->plan->blooms.count) {
        bloom_additions_free(additions);
        *additions = (struct bloom_additions){0};
    }
    bloom_filters_free(&apply->filters);
    apply->filters = (struct bloom_filters){0};
    sources_free(&apply->keyed);
}

bool apply_prepare(struct apply *apply, const struct sources *sources, struct error *err) {
    const struct sources *keyed = &apply->keyed;
    drop_queries(apply);
    apply->reviewed_at = apply->looked_at = -NEVER;
    if (!keyed_sources_open(&apply->keyed, sources,
                            &(struct keyed_use){always_overwrite, .has_small_batches = true}, err))
        return false;
    for (size_t i = 0; i < keyed->count; i++) {
        struct apply_tier *tier = &apply->tiers[i];
        tier->apply = apply;
        tier->source = &keyed->at[i];
        tier->rule = tier->source->tier;
        tier->removes_first =
            tier->source->tier->can.has_rows && shares_keys_with_other_copies(keyed, tier->rule);
        spool_clear(&tier->unplanned);
        spool_clear(&tier->doubted);
    }
    if (!apply_take_lists(apply, sources, err) || !open_filters(apply, err))
        return false;
    writer_open_for_batches(
        &apply->writer, apply->session, keyed, apply->results,
        (struct sink){.take = take, .judge_bad_row = take_bad_row, .context = apply});
    return true;
}

void apply_close(struct apply *apply) {
    if (apply == NULL)
        return;
    drop_queries(apply);
    FOR_EACH (tier, apply->tiers, apply->session->plan->tiers.count) {
        listed_keys_free(&tier->listed);
        roster_free(&tier->roster);
        spool_free(&tier->unplanned);
        spool_free(&tier->doubted);
    }
    key_set_free(&apply->firsts);
    observation_free(&apply->observation);
    buffer_free(&apply->changed);
    buffer_free(&apply->shared);
    buffer_free(&apply->recovered);
    free(apply->additions);
    free(apply->results);
    free(apply->tiers);
    free(apply);
}
