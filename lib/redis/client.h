/* The client's insides, shared by the files of this directory. */
#pragma once

#include "base/retry.h"
#include "protocol/info.h"
#include "redis/link.h"
#include "redis/redis.h"

struct fifo {
    struct buffer bytes;
    size_t head;
};

struct queued {
    struct request request; /* its key is stored apart, so only the length counts */
    size_t size;
    uint64_t serial; /* counts the client's requests, and stays when one moves to another node */
    uint8_t redirects;
    uint8_t hang_ups; /* times that the server closed the connection on it */
    bool was_held_up; /* an outage stopped the queue at this entry */
    bool asking;      /* ASKING precedes the command, and adds a reply */
};

/* Zero is an empty queue. */
struct queue {
    struct fifo entries, commands, keys;
    size_t count;
    size_t sent; /* bytes of `commands` */
};

void queue_push(struct queue *queue, const struct queued *entry, struct slice command);
/* Gives the newest entry its command without a second copy, and leaves `command` empty. */
void queue_take_command(struct queue *queue, struct buffer *command);
/* Entry number `index`; it is valid until the queue changes. */
struct queued *queue_at(const struct queue *queue, size_t index);
/* The oldest entry, with its key and its command (without ASKING) pointing into the queue. */
struct queued queue_front(const struct queue *queue, struct slice *command);
void queue_pop(struct queue *queue);
size_t queue_bytes(const struct queue *queue);
struct slice queue_unsent(const struct queue *queue);
/* Forgets the commands that begin more than `margin` bytes past what was sent. */
void queue_drop_unsent(struct queue *queue, size_t margin);
void queue_free(struct queue *queue);

struct redis_node {
    struct redis *redis;
    size_t number; /* its index in redis->nodes, which never changes */
    struct address address;
    struct link link;
    struct link side; /* for questions that must not wait behind the queue */
    struct queue queue;
    struct watcher watcher;
    double heard_at;
    size_t replies_seen; /* to the oldest request */
    reply *first_error;  /* among them */
    char run_id[sizeof((struct info *)0)->run_id];
    bool is_primary;
    bool holds_writes;
    bool dropped_work;    /* its last connection broke with commands under way */
    double skipped_until; /* a replica that did not answer is left alone for a while */
    double free_memory;   /* by its last INFO; NAN with no limit */
    double evictions;     /* as its last INFO counted them, or NAN */
    double silent_from;   /* see info_add_silent_lag */
};

struct redis {
    const struct redis_settings *settings;
    struct loop *loop;
    struct ssl_ctx_st *tls;
    struct redis_node **nodes;
    size_t node_count, node_capacity, primary_count;
    struct redis_node *primary; /* outside a cluster */
    uint16_t *owners;           /* in a cluster, each slot's node */
    bool uses_node_ips;         /* its nodes announce no host, and do not share one */
    struct buffer command, key;
    double evictions;  /* see redis_evictions */
    uint64_t requests; /* queued so far */
    size_t asked;      /* reply bytes that were asked for since the last drain */
    size_t unpolled;   /* bytes queued since the loop last ran */

    struct loop_task mend;
    struct retry retry;
    struct error outage, failure;
    /* How many requests an outage stopped at. The outage lasts until they are answered, since a
     * server may accept new connections and still not run commands. */
    size_t held_up;
    bool must_locate; /* ask again who the primaries are */
    bool answered;    /* a server has answered once, so retrying is worthwhile */
    bool has_info, denies_memory;
    bool settled;
    double resent_at; /* see redis_resent_at */
    double clock_offset;
    uint64_t losses;
    uint64_t servers_met; /* rises whenever a connection may have reached a new server */
    struct lookups own_reads;
};

/* pipeline.c */
struct redis_node *node_for(struct redis *redis, const struct address *address);
void node_enqueue(struct redis_node *node, const struct queued *entry, struct slice command);
void node_disconnect(struct redis_node *node);
/* Gives a disconnected node's requests to their keys' present owners. */
void node_reroute(struct redis_node *node);

/* login.c */
struct credentials {
    struct slice user, password;
};

bool link_login(struct redis *redis, struct link *link, const struct address *address,
                struct credentials credentials, double until, struct error *err);
/* The same with the servers' credentials, as they are now. */
bool node_login(const struct redis_node *node, struct link *link, double until, struct error *err);
/* Opens the node's pipeline, and notices a restart. */
bool node_connect(struct redis_node *node, struct info *info, struct error *err);
/* One command on the node's side link. An error reply is returned like any other. */
reply *node_ask(struct redis_node *node, struct words command, double seconds, struct error *err);
/* Puts the server's name before a message about it. Returns false. */
bool node_failure(const struct redis_node *node, struct error *err);

/* topology.c */
bool cluster_locate(struct redis *redis, struct error *err);
bool sentinel_locate(struct redis *redis, struct address *primary, struct error *err);

/* client.c */
void node_set_primary(struct redis_node *node, bool is_primary);
