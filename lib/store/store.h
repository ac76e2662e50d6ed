/* Reads, writes and deletes a tier's keys in Redis, with all their copies. */
#pragma once

#include "item/item.h"
#include "redis/redis.h"
#include "store/envelope.h"
#include "value/rule.h"

/* What an item of a copy tier says about its value lies in its `parts`, as a `struct copied`. */
enum copied_form {
    COPIED_PLAIN, /* as a row's value of that type would be */
    COPIED_DUMP,  /* the bytes that DUMP gave */
    /* Words that spell the commands which build the stream, without its key. Each command is the
     * number of its words, and then those words. */
    COPIED_STREAM,
};

struct copied {
    enum copied_form form;
    enum stored_type type; /* a dump passes for a string, and a stream for a list */
    double expires_at;     /* Unix seconds by the target's clock, or NEVER */
};

static inline struct copied copied_of(const struct item *item) {
    struct copied copied;
    memcpy(&copied, item->parts.data, sizeof copied);
    return copied;
}

/* Stores a collection that is too large for one command. It is built under a temporary name in
 * small steps, and then renamed, so readers never see a part of it. A zeroed struct is ready for
 * use. It must live until redis_settle has returned. */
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

void large_collection_free(struct large_collection *aside);

/* Adds the command that reads a whole value, and tells from its reply whether there is none. */
void store_add_read(struct buffer *out, enum stored_type type, struct slice name);
bool store_is_absent(enum stored_type type, const reply *answer);

struct write {
    const struct tier *tier;
    const struct item *item;
    struct slice name, string;
    struct expiry expiry;
    bool through_proxy;
};

static inline enum copied_form write_form(const struct write *write) {
    return write->tier->can.has_own_types ? copied_of(write->item).form : COPIED_PLAIN;
}

static inline enum stored_type write_type(const struct write *write) {
    return write->tier->can.has_own_types ? copied_of(write->item).type : write->tier->value.type;
}

/* One operation on every copy of a key. The functions below queue it, and do not await replies. */
struct store_call {
    struct redis *redis;
    const struct tier *tier;
    struct slice key;
    struct buffer *scratch;
    struct request request; /* sent for each copy, with the copy's name as its key */
};

bool store_read(const struct store_call *call, struct error *err);
bool store_ttl(const struct store_call *call, struct error *err);
/* With `spares`, for a key that the job has not written, it leaves a copy with no TTL if the tier
 * does so. The handler then passes each reply to store_take_discard. */
bool store_remove(const struct store_call *call, bool spares, struct error *err);
/* Whether the copy is absent now. If so, it does the same as store_count_removal. */
bool store_take_discard(struct redis *redis, const struct tier *tier, struct slice name,
                        const reply *answer, uint64_t *keys);
/* Publishes the copy's name, and adds to `*keys` once for each key. */
void store_count_removal(struct redis *redis, const struct tier *tier, struct slice name,
                         uint64_t *keys);

/* `prepare` completes each copy's write and request. A large collection is built through `large`,
 * and is the one write that is awaited. The handler passes each reply to store_take_put. */
typedef bool write_preparer(struct write *write, struct request *request, struct error *err);
bool store_put(const struct store_call *call, struct write *write, write_preparer *prepare,
               struct large_collection *large, struct error *err);
/* Whether the copy was written. If so, it is published. The write's own reads are counted. */
bool store_take_put(struct redis *redis, const struct tier *tier, struct slice name,
                    const reply *answer);
/* When a copy expires, by its stamp or else its TTL; NAN if it is absent. The read is counted. */
double store_take_expiry(struct redis *redis, const struct tier *tier, const reply *answer,
                         double now);

/* Adds commands that store the value and its TTL atomically, and are safe to repeat. Returns how
 * many replies come before the last one. */
uint8_t store_add_write(struct buffer *out, const struct write *write);

/* Begins a script that answers -1 for a key with no TTL. */
#define STORE_SPARE_SCRIPT "if redis.call('PTTL',KEYS[1])==-1 then return -1 end "
/* Adds the command that removes a key. Redis frees a collection in the background. */
void store_add_removal(struct buffer *out, enum stored_type type, struct slice name,
                       bool through_proxy);

/* Queues a message that names a written or removed key, if the tier publishes those. */
void store_announce(const struct tier *tier, struct redis *redis, struct slice name);

/* Between store.c and large.c: */

/* store_add_terms adds a script's first four arguments: the mode (overwrite, replace, keep or
 * extend); the tier's missing marker after "=", or after "#" if it lies in a hash's `data`, or ""
 * if there is none; the expiry command; and that command's argument. */
enum { STORE_TERMS = 4 };

void store_add_terms(struct buffer *out, const struct write *write);
/* Whether a write's last reply says that the key was written. Counts the reads that the write made.
 */
bool store_take_reply(struct redis *redis, const reply *answer);
/* Waits until it is done. The handler of `outcome` gets a reply for store_take_reply. */
bool large_collection_store(struct large_collection *aside, struct redis *redis,
                            const struct write *write, const struct request *outcome,
                            struct error *err);
