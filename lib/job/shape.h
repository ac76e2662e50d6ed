/* How a tier's item lies in Redis: under which names, with which envelope, by which commands. */
#pragma once

#include "job/item.h"
#include "plan/plan.h"
#include "redis/redis.h"

static inline size_t shape_copies(const struct tier *tier) {
    return MAX(tier->copies, 1);
}

/* The name of copy number `index`, from 0: `key` itself for a tier without copies. */
struct slice shape_name(const struct tier *tier, struct slice key, size_t index,
                        struct buffer *scratch);

/* The bytes that a string key gets: the value, its marker, or the value with its stamp. */
struct slice shape_string(const struct tier *tier, const struct item *item,
                          const struct expiry *expiry, struct buffer *scratch);
/* The value inside an envelope that shape_string made; its data is NULL for anything else. */
struct slice shape_unwrap(const struct tier *tier, struct slice stored, struct buffer *scratch);
/* The stamp of any writer's envelope as Unix seconds, or NAN. */
double shape_stamp(const struct tier *tier, struct slice stored);

/* Adds the command that reads a whole value, and tells from its reply whether there is none. */
void shape_add_read(struct buffer *out, enum value_format format, struct slice name);
bool shape_is_absent(enum value_format format, const reply *answer);

struct write {
    const struct tier *tier;
    const struct item *item;
    struct slice name, string;
    struct expiry expiry;
    bool through_proxy;
};

/* Adds commands that store the value and its TTL as one, and can be repeated. Returns how many
 * replies precede their last one. */
uint8_t shape_add_write(struct buffer *out, const struct write *write);
/* Whether that last reply says written, and not kept. Notes the lookups that the write made. */
bool shape_take_reply(struct redis *redis, const reply *answer);

/* Queues a message that names a written or removed key, if the tier publishes those. */
void shape_announce(const struct tier *tier, struct redis *redis, struct slice name);
