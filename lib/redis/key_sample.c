#include "redis/key_sample.h"

#include "redis/redis.h"

static const double THRESHOLD_GROWTH = 1.25;

void key_sample_offer(struct key_sample *key_sample, struct slice key, double figure,
                      struct random *random) {
    size_t slot = key_sample->count;
    key_sample->seen++;
    if (key_sample->count < KEY_SAMPLE_SIZE) {
        APPEND(key_sample->keys, key_sample->count, key_sample->capacity, (struct sampled_key){0});
    } else if ((slot = (size_t)(random_share(random) * (double)key_sample->seen)) >=
               KEY_SAMPLE_SIZE) {
        return;
    }
    buffer_set(&key_sample->keys[slot].name, key);
    key_sample->keys[slot].figure = figure;
}

bool key_sample_find_present(const struct key_sample *key_sample, struct redis *redis,
                             bool *present, struct error *err) {
    struct slice names[KEY_SAMPLE_SIZE] = {0};
    for (size_t i = 0; i < key_sample->count; i++)
        names[i] = buffer_slice(&key_sample->keys[i].name);
    return redis_find_present(redis, names, key_sample->count, present, err);
}

void key_sample_free(struct key_sample *key_sample) {
    for (size_t i = 0; i < key_sample->count; i++)
        buffer_free(&key_sample->keys[i].name);
    free(key_sample->keys);
    *key_sample = (struct key_sample){0};
}

static bool is_drawn(const struct weighted_sample *sample, struct slice key, double weight) {
    /* Mixed, because the plain hash also chooses the key's shard. */
    const double draw = (double)(random_mix(slice_hash(key, 0)) >> 11) * 0x1p-53;
    return weight >= draw * sample->threshold;
}

static void raise_threshold(struct weighted_sample *sample) {
    struct key_sample *kept = &sample->kept;
    sample->threshold = fmax(sample->threshold * THRESHOLD_GROWTH, 1);
    for (size_t i = kept->count; i-- > 0;)
        if (!is_drawn(sample, buffer_slice(&kept->keys[i].name), kept->keys[i].figure)) {
            buffer_free(&kept->keys[i].name);
            kept->keys[i] = kept->keys[--kept->count];
        }
}

void weighted_offer(struct weighted_sample *sample, struct slice key, double weight) {
    struct key_sample *kept = &sample->kept;
    if (!is_drawn(sample, key, weight))
        return;
    APPEND(kept->keys, kept->count, kept->capacity, (struct sampled_key){.figure = weight});
    buffer_add(&kept->keys[kept->count - 1].name, key);
    while (kept->count > KEY_SAMPLE_SIZE)
        raise_threshold(sample);
}
