/* The keys that a writer takes out of Redis, as their rows have changed or gone. */
#pragma once

#include "write/writer.h"

/* Queues the removal of every copy of a key whose row is gone, or gives no value. It spares a key
 * with no TTL if the tier does so. Redis's reply adds the key to `count`. */
bool writer_discard(struct tier_writer *tier, struct slice key, enum count count,
                    struct error *err);
/* Removes the keys whose rows have changed since they were written. */
bool writer_recheck(struct tier_writer *tier, bool is_last, struct error *err);
/* For a job that has stopped, and whose session has settled: removes the keys that were written and
 * not rechecked. */
void writer_remove_unchecked(struct writer *writer);
