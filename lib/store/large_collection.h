/* Stores a collection that is too large for one command. It is built under a temporary name in
 * small steps, and then renamed, so readers never see a part of it. */
#pragma once

#include "store/store.h"

/* A zeroed struct is ready for use. It must live until redis_settle has returned. */
struct large_collection {
    struct redis *redis;
    struct request outcome;
    struct buffer name;
    bool is_answered; /* the swap has stored the value, or kept the key */
};

/* ElastiCache Serverless takes 3,999 arguments, and a write adds a few of its own. */
enum { ASIDE_FROM_WORDS = 3900, ASIDE_FROM_BYTES = 2 << 20 };

static inline bool large_collection_is_needed(const struct item *item) {
    return item->words > ASIDE_FROM_WORDS ||
           (item->words > 2 && item->value.length > ASIDE_FROM_BYTES);
}

/* Waits until it is done. The handler of `outcome` gets a reply for store_take_reply. */
bool large_collection_store(struct large_collection *aside, struct redis *redis,
                            const struct write *write, const struct request *outcome,
                            struct error *err);
void large_collection_free(struct large_collection *aside);

/* The rest is shared with store/stream_write. */

enum { STEP_WORDS = 1000, STEP_BYTES = 256 << 10, MOST_BUILDS = 3 };

/* Chooses a temporary name in the key's cluster slot, by the key's hash tag where possible. */
void large_collection_choose_name(struct large_collection *aside, struct slice key);
/* Begins an EVAL whose keys are the real one and the temporary one. */
struct buffer *large_collection_begin_script(struct large_collection *aside, struct slice script,
                                             struct slice key, size_t arguments);
/* Says that every build was lost. Returns false. */
bool large_collection_lost(struct slice key, struct error *err);
