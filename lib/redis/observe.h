/* Reads the figures of every node, and tells from them what other clients did and what was lost. */
#pragma once

#include "protocol/info.h"
#include "redis/redis.h"

struct observation {
    struct observed {
        struct redis_node *node;
        bool is_primary;
        struct info info;
    } * nodes;
    size_t count, capacity;
    size_t unreachable_replicas;
    double at;
    struct lookups own_reads;
};

enum observe_scope { OBSERVE_PRIMARIES, OBSERVE_REPLICAS_TOO };

/* Confirms the primaries, waits for the queues to empty, and replaces what `observation` holds.
 * Behind a proxy, or with INFO denied, every figure is NAN. */
bool redis_observe(struct redis *redis, enum observe_scope scope, struct observation *observation,
                   struct error *err);
const struct info *observation_of(const struct observation *observation,
                                  const struct redis_node *node);
/* Counts other clients' hits and misses between the two observations, on all nodes. Returns false
 * and zero counts if a restart, a failover or CONFIG RESETSTAT came between. */
bool observation_lookups(const struct observation *before, const struct observation *after,
                         struct lookups *lookups);
void observation_copy(struct observation *copy, const struct observation *original);
void observation_free(struct observation *observation);

/* These two use a second connection, so they do not wait behind queued writes. They fail only if
 * the job must stop. A silent node gives NAN figures, or redis.timeout as its latency. */
bool node_peek(struct redis_node *node, struct info *info, struct error *err);
bool redis_ping(struct redis *redis, double *slowest, struct error *err); /* of the primaries */

/* The keys that Redis has evicted between the job's first and latest look at it, or NAN. */
double redis_evictions(const struct redis *redis);

/* Notices that Redis may have lost keys or deletes, also while nothing is being written. */
/* Zero has not looked yet. */
struct losses {
    struct observation before;
    uint64_t counted, servers_met; /* by the client */
    bool is_blind;                 /* a node gives no INFO */
};

/* Sets `*loss` to what has happened to Redis since the last look, or to NULL. */
bool losses_look(struct losses *losses, struct redis *redis, const char **loss, struct error *err);
/* Whether the client has met a server that the last look did not see. */
bool losses_need_look(const struct losses *losses, const struct redis *redis);
void losses_free(struct losses *losses);

/* Lets one shard's gate know that another shard has read keys, which Redis counts as traffic. They
 * share one number in Redis, and neither call counts as a lookup. */
/* Changes the number, if a gate is watching it. */
bool own_reads_announce(struct redis *redis, struct error *err);
/* Gives the number, and keeps it for a window of `seconds`. */
bool own_reads_watch(struct redis *redis, double seconds, long long *number, struct error *err);
