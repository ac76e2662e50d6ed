/* How a tier's item lies in Redis: under which names, with which envelope, by which commands. */
#pragma once

#include "item/item.h"
#include "plan/plan.h"
#include "redis/redis.h"

/* The bytes that a string key gets: the value, its marker, or the value with its stamp. */
struct slice store_string(const struct tier *tier, const struct item *item,
                          const struct expiry *expiry, struct buffer *scratch);
/* The value inside an envelope that store_string made; its data is NULL for anything else. */
struct slice store_unwrap(const struct tier *tier, struct slice stored, struct buffer *scratch);
/* The stamp of any writer's envelope as Unix seconds, or NAN. */
double store_stamp(const struct tier *tier, struct slice stored);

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

/* Adds commands that store the value and its TTL as one, and can be repeated. Returns how many
 * replies precede their last one. */
uint8_t store_add_write(struct buffer *out, const struct write *write);
/* Whether that last reply says written, and not kept. Notes the lookups that the write made. */
bool store_take_reply(struct redis *redis, const reply *answer);

/* Adds a script's first arguments: the mode, "=" and the marker or nothing, the expiry command, and
 * its argument. */
enum { STORE_TERMS = 4 };
void store_add_terms(struct buffer *out, const struct write *write);

/* Begins a script that takes those, and returns if KEYS[1] is to be kept. `n` tells its lookups,
 * which Redis counts: minus its hits if it kept the key, else 1 for a miss or 2 for two hits. */
#define STORE_KEEP_SCRIPT                                                                          \
    "local k,a,n=KEYS[1],ARGV,0 "                                                                  \
    "local function expire() if a[3]~='' then redis.call(a[3],k,a[4]) end end "                    \
    "if a[1]~='overwrite' then n=1 if redis.call('EXISTS',k)==1 then if a[2]~='' then n=2 end "    \
    "local v=n==2 and redis.pcall('GET',k) "                                                       \
    "if type(v)=='table' and not v.err:find('WRONGTYPE') then return v end "                       \
    "if v~=a[2]:sub(2) then "                                                                      \
    "if a[1]=='extend' then expire() end return -n end end end "

/* Adds the command that removes a key. Redis frees a collection in the background. */
void store_add_removal(struct buffer *out, enum stored_type type, struct slice name,
                       bool through_proxy);

/* Queues a message that names a written or removed key, if the tier publishes those. */
void store_announce(const struct tier *tier, struct redis *redis, struct slice name);
