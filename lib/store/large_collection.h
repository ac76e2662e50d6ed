/* Stores a collection that is too large for one command: it is built under another name in bounded
 * steps, and then takes the key's place at once. */
#pragma once

#include "store/store.h"

/* Zero is ready for use. It must live until the client has settled. */
struct aside {
    struct redis *redis;
    struct request outcome;
    struct buffer name;
    bool is_answered; /* the swap has stored the value, or kept the key */
};

/* ElastiCache Serverless takes 3,999 arguments, and a write adds a few of its own. */
enum { ASIDE_FROM_WORDS = 3900, ASIDE_FROM_BYTES = 2 << 20 };

static inline bool aside_is_needed(const struct item *item) {
    return item->words > ASIDE_FROM_WORDS ||
           (item->words > 2 && item->value.length > ASIDE_FROM_BYTES);
}

/* Waits until it is done. The handler of `outcome` gets a reply for shape_take_reply. */
bool aside_store(struct aside *aside, struct redis *redis, const struct write *write,
                 const struct request *outcome, struct error *err);
void aside_free(struct aside *aside);
