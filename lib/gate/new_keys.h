/* How many of the keys that a run's steps wrote were new to Redis, from a sample of each step. */
#pragma once

#include "redis/key_sample.h"
#include "source/source.h"

/* Zero has seen no step. The owner frees `sample`. */
struct new_keys {
    struct key_sample
        sample;          /* of the step under way; a key's figure is 1 if it was there before */
    double added, found; /* estimates, over the steps so far */
};

/* Comes before the step that goes from one percentage to the other. The sources must be counted. */
bool new_keys_begin_step(struct new_keys *new_keys, struct session *session,
                         const struct sources *sources, double from, double to, struct error *err);
bool new_keys_end_step(struct new_keys *new_keys, struct session *session, struct error *err);
/* Whether most keys of the steps so far were there already. */
bool new_keys_are_few(const struct new_keys *new_keys);
