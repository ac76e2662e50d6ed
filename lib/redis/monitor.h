/* Watches one node with MONITOR, in the background of the loop, and probes its keys on a second
 * connection. A probe shows in the stream too, which places its answer exactly among the commands
 * of other clients. Neither connection is made again once it is lost. */
#pragma once

#include "base/number_map.h"
#include "protocol/monitor_stream.h"
#include "redis/redis.h"

/* Set the first two members; the rest is zero. It must not move once it is open. */
struct monitor {
    /* For flushes, and for what happens to keys in the job's database. It is not told of preheat's
     * reads, in this process or another, and MONITOR_PTTL is always one of this monitor's probes.
     */
    void (*on_event)(void *context, const struct monitor_event *event);
    void *context;

    /* One that falls behind closes itself, since its backlog takes up Redis's memory. */
    enum monitor_state { MONITOR_RUNNING, MONITOR_BEHIND, MONITOR_CLOSED } state;
    bool knows_clients; /* else preheat's other processes look like any client */
    /* Each probe's answer in seconds: NEVER for no TTL, negative for an absent key, and NAN until
     * it has come or if the node refused. */
    double *ttls;
    size_t asked, answered, refused, ttl_capacity;

    struct redis_node *node;
    struct link feed, prober;
    struct watcher feed_watcher, prober_watcher;
    struct monitor_stream stream;
    double bytes, began_at;
    double least_delay; /* from a line's stamp to its arrival, which is mostly the clocks' offset */
    struct number_map own_clients;
    struct shown greeting; /* the prober says it, so that the stream gives away its address */
    uint64_t prober_address;
    struct buffer unsent;
};

/* Fails with ERROR_OUTAGE if the node is away, and with ERROR_FAILED if it denies a command. Free
 * it even then. */
bool monitor_open(struct monitor *monitor, struct redis_node *node, struct error *err);
void monitor_probe(struct monitor *monitor, struct slice key);
/* Closes the connections. Unlike monitor_free, it may be called inside the loop. */
void monitor_stop(struct monitor *monitor);
void monitor_free(struct monitor *monitor);
