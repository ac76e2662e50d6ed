/* Lets shards see each other's progress: each writes a key for every step that it finishes. All
 * shards add to the hit rate, so only the last to finish a step checks it against a minimum. */
#pragma once

#include "source/source.h"

/* Zero is a run that needs to know of no other shard, for which these calls do nothing. */
struct other_shards {
    struct session *session;
    uint64_t plan_hash, count;
    double ttl;
};

/* Also deletes the progress keys that an earlier run of this shard left. */
bool other_shards_open(struct other_shards *others, struct session *session,
                       const struct sources *sources, struct error *err);
bool other_shards_tell_done(const struct other_shards *others, size_t step, struct error *err);
/* How many of the other shards have finished `step`. */
bool other_shards_count_done(const struct other_shards *others, size_t step, uint64_t *done,
                             struct error *err);
/* Removes every shard's keys, once the whole plan has passed. */
bool other_shards_clear(const struct other_shards *others, struct error *err);
