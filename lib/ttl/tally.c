#include "ttl/tally.h"

enum { SHARED_SLOTS = 1 << 19 };

static size_t count_above(const struct number_map *seconds, uint64_t bar) {
    size_t count = 0;
    for (size_t i = 0; i < seconds->capacity; i++)
        count += seconds->values[i] > bar;
    return count;
}

static void forget_quiet_seconds(struct expiry_counts *tally) {
    struct number_map *all = &tally->seconds, busy = {0};
    uint64_t bar = 1;
    while (count_above(all, bar) > all->count / 2)
        bar *= 2;
    for (size_t i = 0; i < all->capacity; i++)
        if (all->values[i] > bar)
            *number_map_at(&busy, all->keys[i]) = all->values[i];
    /* The map keeps its room, which another group would take at once if it were given back. */
    number_map_clear(all);
    for (size_t i = 0; i < busy.capacity; i++)
        if (busy.values[i] > 0)
            *number_map_at(all, busy.keys[i]) = busy.values[i];
    number_map_free(&busy);
    tally->has_forgotten = true;
}

void expiry_counts_add(struct expiry_counts *tally, uint64_t second, uint32_t keys) {
    const size_t slots = tally->seconds.capacity;
    /* A number_map grows when it is three quarters full. */
    if (*tally->shared_slots >= SHARED_SLOTS && slots > 0 && tally->seconds.count >= slots * 3 / 4)
        forget_quiet_seconds(tally);
    *number_map_at(&tally->seconds, second) += keys;
    *tally->shared_slots += tally->seconds.capacity - slots;
}

void expiry_counts_merge(struct expiry_counts *into, struct expiry_counts *from) {
    if (into->shared_slots == NULL)
        into->shared_slots = from->shared_slots;
    into->has_forgotten |= from->has_forgotten;
    for (size_t i = 0; i < from->seconds.capacity; i++)
        if (from->seconds.values[i] > 0)
            expiry_counts_add(into, from->seconds.keys[i], from->seconds.values[i]);
    expiry_counts_free(from);
}

void expiry_counts_free(struct expiry_counts *tally) {
    if (tally->shared_slots != NULL)
        *tally->shared_slots -= tally->seconds.capacity;
    number_map_free(&tally->seconds);
}
