#include "redis/key_sample.h"

#include "redis/presence.h"

#include <math.h>

static const double THRESHOLD_GROWTH = 1.25;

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

static bool is_drawn(const struct weighted_sample *sample, struct slice key, double weight) {
    /* Mixed, because the plain hash also chooses the key's shard. */
    const double draw = (double)(random_mix(slice_hash(key, 0)) >> 11) * 0x1p-53;
    return weight >= draw * sample->threshold;
}

static void raise_threshold(struct weighted_sample *sample) {
    struct reservoir *kept = &sample->kept;
    sample->threshold = fmax(sample->threshold * THRESHOLD_GROWTH, 1);
    for (size_t i = kept->count; i-- > 0;)
        if (!is_drawn(sample, buffer_slice(&kept->keys[i].name), kept->keys[i].figure)) {
            buffer_free(&kept->keys[i].name);
            kept->keys[i] = kept->keys[--kept->count];
        }
}

void weighted_offer(struct weighted_sample *sample, struct slice key, double weight) {
    struct reservoir *kept = &sample->kept;
    if (!is_drawn(sample, key, weight))
        return;
    kept->keys = grow(kept->keys, kept->count, &kept->capacity, sizeof *kept->keys);
    kept->keys[kept->count] = (struct sampled_key){.figure = weight};
    buffer_add(&kept->keys[kept->count++].name, key);
    while (kept->count > RESERVOIR_SIZE)
        raise_threshold(sample);
}
