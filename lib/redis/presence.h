/* Asks which keys exist, without moving the hit rate that other processes measure, where Redis
 * allows: MEMORY USAGE is not counted as a lookup. Where it is denied, PTTL stands in. */
#pragma once

#include "redis/redis.h"

/* Sets `present[i]` for each of `keys`. */
bool redis_find_present(struct redis *redis, const struct slice *keys, size_t count, bool *present,
                        struct error *err);
