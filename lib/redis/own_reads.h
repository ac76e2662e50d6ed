/* Lets one shard's gate know that another shard has read keys, which Redis counts as traffic. They
 * share one number in Redis, and neither call counts as a lookup. */
#pragma once

#include "redis/redis.h"

/* Changes the number, if a gate is watching it. */
bool own_reads_announce(struct redis *redis, struct error *err);
/* Gives the number, and keeps it for a window of `seconds`. */
bool own_reads_watch(struct redis *redis, double seconds, long long *number, struct error *err);
