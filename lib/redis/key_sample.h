/* Random samples, of bounded size, from a stream of keys. */
#pragma once

#include "base/random.h"
#include "redis/redis.h"

enum { KEY_SAMPLE_SIZE = 1000 };

/* Every key is as likely to be in it as any other. Zero is empty. */
struct key_sample {
    struct sampled_key {
        struct buffer name;
        double figure; /* whatever the owner wants to remember of it */
    } * keys;
    size_t count, capacity;
    uint64_t seen;
};

void key_sample_offer(struct key_sample *key_sample, struct slice key, double figure,
                      struct random *random);
/* Sets `present[i]` for each sampled key. */
bool key_sample_find_present(const struct key_sample *key_sample, struct redis *redis,
                             bool *present, struct error *err);
void key_sample_free(struct key_sample *key_sample);

/* Keeps a key with the chance weight / threshold: at a threshold of 100, a key of weight 500
 * always, and one of weight 10 one time in ten. A kept key stands for its weight (its `figure`) or
 * for the threshold, whichever is more. The same keys give the same sample. Zero is empty. */
struct weighted_sample {
    struct key_sample kept;
    double threshold; /* 0 while every key is kept */
};

void weighted_offer(struct weighted_sample *sample, struct slice key, double weight);
