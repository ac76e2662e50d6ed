/* Asks which keys exist, without moving the hit rate that other processes measure, where Redis
 * allows: MEMORY USAGE is not counted as a lookup. Where it is denied, PTTL stands in. */
#pragma once

#include "redis/redis.h"

/* Adds the command that asks for a key's bytes. */
void redis_add_size_question(struct buffer *out, struct slice key);

/* Sets `present[i]` for each of `keys`. */
bool redis_find_present(struct redis *redis, const struct slice *keys, size_t count, bool *present,
                        struct error *err);
/* The same with each key's bytes: 0 if it is absent, and 1 if Redis does not tell. */
bool redis_find_sizes(struct redis *redis, const struct slice *keys, size_t count, uint32_t *sizes,
                      struct error *err);
