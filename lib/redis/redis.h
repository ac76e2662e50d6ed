/* A pipelining client for one server, a Sentinel group or a cluster. It follows redirects and
 * reconnects in the background of the loop, and sends again whatever had no reply, so every
 * command must be safe to repeat. A lasting failure comes out of the next wait on the loop. */
#pragma once

#include "base/loop.h"
#include "protocol/url.h"
#include "redis/link.h"
#include "redis/reply.h"

struct redis_settings {
    struct redis_url url;
    const char *password_file; /* if set, it is read for each connection */
    double timeout, retry_timeout;
    struct tls_settings tls;
    struct sentinel_settings {
        const char *master; /* NULL without Sentinel */
        struct slice user, password;
        struct address *nodes;
        size_t node_count;
    } sentinel;
    bool proxy;
    bool has_answered; /* before, so that an outage at the opening is waited out too */
    bool writes;       /* so a replica will not do */
};

struct request;
/* Runs inside the loop: it may call redis_push and redis_fail, but not wait. The request lasts for
 * the call. `answer` is NULL only if the request was for a node that is no longer a primary. */
typedef void reply_handler(const struct request *request, const reply *answer);

struct request {
    struct slice key;
    struct redis_node *node; /* if set, it goes there and not to the key's owner */
    reply_handler *handler;
    void *context;
    uint64_t tag;
    uint8_t extra_replies; /* MULTI ... EXEC is one request; the handler gets the last reply */
    /* The code of the errors that the handler takes, or "" for all. Any other error reply fails
     * the client, and names the key. */
    const char *expected_error;
    /* The likely size of a large reply. redis_send waits once redis_reply_budget is asked for. */
    size_t reply_bytes;
    bool lasting;     /* `context` outlives redis_settle */
    const char *verb; /* if set, the command is this word and the key, and is not built before */
};

/* Does not retry a server that cannot be reached at all. `settings` must outlive the client. */
struct redis *redis_open(const struct redis_settings *settings, struct loop *loop,
                         struct error *err);
void redis_close(struct redis *redis);

/* An empty buffer to build the next request's commands in. */
struct buffer *redis_command(struct redis *redis);
/* Builds a call of a script that has one key, which is the first of the slices. */
#define EVAL(redis, script, ...)                                                                   \
    RESP(redis_command(redis), LITERAL("EVAL"), slice_of(script), LITERAL("1"), __VA_ARGS__)
/* Queues what was built, and returns the node that it will go to. */
struct redis_node *redis_push(struct redis *redis, const struct request *request);
/* The same, and then waits while the node's queue is full. */
bool redis_send(struct redis *redis, const struct request *request, struct error *err);
/* Waits for every reply. */
bool redis_drain(struct redis *redis, struct error *err);
/* A mark stands for every request that has been queued so far. */
uint64_t redis_mark(const struct redis *redis);
/* When a request was last sent again after a broken connection, by clock_now; or 0. */
double redis_resent_at(const struct redis *redis);
/* Always false once a request was sent twice, since the first attempt may yet be carried out. */
bool redis_has_answered(const struct redis *redis, uint64_t mark);
/* Sends what was built and waits for the reply, which the caller frees. The request has no
 * handler. A node that is no longer a primary is an ERROR_OUTAGE. */
reply *redis_call(struct redis *redis, struct request request, struct error *err);
void redis_fail(struct redis *redis, const struct error *cause);
/* Call this after passing over a wait's failure. It fails again if that failure was Redis's. */
bool redis_check(struct redis *redis, struct error *err);

/* Call this after any failure, before any other wait, since handlers' contexts may be freed by
 * then. It drops unsent requests, waits for the replies to the rest, and turns retries off. */
void redis_settle(struct redis *redis);

/* Asks the cluster or the sentinels who the primaries are now. */
bool redis_confirm_primaries(struct redis *redis, struct error *err);
/* Rises whenever a restart or a failover may have undone acknowledged writes. */
uint64_t redis_losses(const struct redis *redis);
/* From now on, the same for keys that the job only found, or had the application write. */
void redis_rely_on_primaries(struct redis *redis);

/* Whether an outage is being waited out. It stays true until the primaries are confirmed again. */
bool redis_is_away(const struct redis *redis);

/* Opens `link` as a subscriber of the channel. Close it even if this fails. */
bool redis_subscribe(struct redis *redis, struct slice channel, struct link *link,
                     struct error *err);

/* Walks the primaries: start with `*cursor` at 0. */
struct redis_node *redis_next_primary(const struct redis *redis, size_t *cursor);
struct redis_node *redis_owner(const struct redis *redis, struct slice key);
const struct address *node_address(const struct redis_node *node);
bool redis_is_cluster(const struct redis *redis);
bool redis_is_proxy(const struct redis *redis);
/* Replies wait in Redis's memory until we take them, and it evicts keys to hold them. So only this
 * many bytes are asked for at once. */
size_t redis_reply_budget(const struct redis *redis);
/* Unix time by Redis's clock, which is the one that expires keys. */
double redis_time(const struct redis *redis);

/* The job's own reads. Redis counts them like any client's, so the hit rate subtracts them. */
struct lookups {
    uint64_t hits, misses;
};

void redis_note_read(struct redis *redis, bool hit);

/* Adds the command that asks for a key's bytes. */
void redis_add_size_question(struct buffer *out, struct slice key);

/* Sets `present[i]` for each of `keys`. */
bool redis_find_present(struct redis *redis, const struct slice *keys, size_t count, bool *present,
                        struct error *err);
/* The same with each key's bytes: 0 if it is absent, and 1 if Redis does not tell. */
bool redis_find_sizes(struct redis *redis, const struct slice *keys, size_t count, uint32_t *sizes,
                      struct error *err);
