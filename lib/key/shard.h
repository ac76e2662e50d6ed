/* Where a key belongs: to which process of a sharded run, and to which slot of a cluster. */
#pragma once

#include "base/bytes.h"

enum { CLUSTER_SLOTS = 16384 };

struct shard {
    uint64_t index, count;
};

#define WHOLE_PLAN ((struct shard){0, 1})

/* XXH3's output never changes, so different releases give a key to the same shard. */
static inline bool shard_owns(struct shard shard, struct slice key) {
    return shard.count == 1 || slice_hash(key, 0) % shard.count == shard.index;
}

uint16_t cluster_slot(struct slice key);
/* Adds a key that begins with `prefix`, which holds no brace, and lies in `slot`. */
void cluster_key_in_slot(struct buffer *out, const char *prefix, uint16_t slot);
