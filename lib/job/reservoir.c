#include "job/reservoir.h"

#include "redis/presence.h"

void reservoir_offer(struct reservoir *reservoir, struct slice key, double figure,
                     struct random *random) {
    size_t slot = reservoir->count;
    reservoir->seen++;
    if (reservoir->count < RESERVOIR_SIZE) {
        reservoir->keys =
            grow(reservoir->keys, slot, &reservoir->capacity, sizeof *reservoir->keys);
        reservoir->keys[reservoir->count++] = (struct sampled_key){0};
    } else if ((slot = (size_t)(random_share(random) * (double)reservoir->seen)) >=
               RESERVOIR_SIZE) {
        return;
    }
    reservoir->keys[slot].name.length = 0;
    buffer_add(&reservoir->keys[slot].name, key);
    reservoir->keys[slot].figure = figure;
}

bool reservoir_find_present(const struct reservoir *reservoir, struct redis *redis, bool *present,
                            struct error *err) {
    struct slice names[RESERVOIR_SIZE] = {0};
    for (size_t i = 0; i < reservoir->count; i++)
        names[i] = buffer_slice(&reservoir->keys[i].name);
    return redis_find_present(redis, names, reservoir->count, present, err);
}

void reservoir_free(struct reservoir *reservoir) {
    for (size_t i = 0; i < reservoir->count; i++)
        buffer_free(&reservoir->keys[i].name);
    free(reservoir->keys);
    *reservoir = (struct reservoir){0};
}
