#include "follow/listed.h"

#include "source/keyed_lookup.h"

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

bool listed_take(struct listed *listed, struct source *source, struct error *err) {
    listed_free(listed);
    if (!source->tier->key.lowers)
        key_set_reserve(&listed->keys, source->count);
    return items_visit(&source->items, &source->session->loop, take_entry,
                       &(struct taking){listed, source}, err) &&
           spool_park(&source->items, err);
}

bool listed_pass_on(struct listed *listed, const struct item *entry, struct source *keyed,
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

void listed_free(struct listed *listed) {
    key_set_free(&listed->keys);
    spool_free(&listed->entries);
    number_map_free(&listed->last_entries);
}
