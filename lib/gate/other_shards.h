/* Tells the shards of a plan how far the others are. The hit rate is the work of them all, so only
 * the last to finish a step can hold it against a floor. Each leaves a key for each step it ends.
 */
#pragma once

#include "source/source.h"

/* Zero is a run that needs to know of no other shard, for which these calls do nothing. */
struct siblings {
    struct session *session;
    uint64_t plan_hash, count;
    double ttl;
};

/* Also takes back what an earlier run of this shard has told. */
bool siblings_open(struct siblings *siblings, struct session *session,
                   const struct sources *sources, struct error *err);
bool siblings_tell_done(const struct siblings *siblings, size_t step, struct error *err);
/* How many of the other shards have finished `step`. */
bool siblings_count_done(const struct siblings *siblings, size_t step, uint64_t *done,
                         struct error *err);
/* Removes every shard's keys, once the whole plan has passed. */
bool siblings_clear(const struct siblings *siblings, struct error *err);
