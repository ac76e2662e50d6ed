#include "follow/batch.h"

#include "source/keyed_lookup.h"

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

bool batch_open(struct batch *batch, const struct sources *sources, struct error *err) {
    *batch = (struct batch){.tiers = allocate(sources->count, sizeof *batch->tiers)};
    return keyed_sources_open(&batch->keyed, sources, always_overwrite, err) &&
           batch_take_lists(batch, sources, err);
}

void batch_close(struct batch *batch) {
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

bool batch_take_lists(struct batch *batch, const struct sources *sources, struct error *err) {
    for (size_t i = 0; i < sources->count; i++)
        if (sources->at[i].tier->can.finds_any_row && rewrites(&sources->at[i]) &&
            !listed_take(&batch->tiers[i].listed, &sources->at[i], err))
            return false;
    return true;
}

static bool add_to_tier(struct batch *batch, size_t index, const struct item *entry,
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
static bool add_by_name(struct batch *batch, size_t index, struct slice key, struct error *err) {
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

bool batch_add(struct batch *batch, size_t tier, const struct slice *cells, struct error *err) {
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

void batch_clear(struct batch *batch) {
    keyed_sources_clear(&batch->keyed);
    for (size_t i = 0; i < batch->keyed.count; i++)
        spool_clear(&batch->tiers[i].unplanned);
}
