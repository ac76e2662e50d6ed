/* The keys that a writer takes out of Redis, as their rows have changed or gone. */
#pragma once

#include "write/writer.h"

/* Queues the removal of every copy. Redis's reply adds the key to `count`. */
bool writer_remove(struct tier_writer *tier, struct slice key, enum count count, struct error *err);
/* With write.recheck, removes the keys whose rows have changed since they were written. */
bool writer_recheck(struct writer *writer, struct flow *flow, struct error *err);
