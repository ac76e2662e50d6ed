/* Watches one node with MONITOR, in the background of the loop, and probes its keys on a second
 * connection. A probe shows in the stream too, which places its answer exactly among the commands
 * of other clients. Neither connection is made again once it is lost. */
#pragma once

#include "protocol/monitor_stream.h"
#include "redis/redis.h"

struct monitor_handlers {
    /* For flushes, and for what happens to keys in the job's database. It is not told of preheat's
     * reads, in this process or another, and MONITOR_PTTL is always one of this monitor's probes.
     */
    void (*on_event)(void *context, const struct monitor_event *event);
    /* `ttl` is in seconds: NEVER for none, negative for an absent key, NAN if the node refused. */
    void (*on_answer)(void *context, uint32_t tag, double ttl);
    void *context;
};

enum monitor_state { MONITOR_RUNNING, MONITOR_BEHIND, MONITOR_CLOSED };

/* Fails with ERROR_OUTAGE if the node is away, and with ERROR_FAILED if it denies a command. */
struct monitor *monitor_open(struct redis_node *node, struct monitor_handlers handlers,
                             struct error *err);
void monitor_probe(struct monitor *monitor, struct slice key, uint32_t tag);
/* A monitor that falls behind closes itself, since its backlog takes up Redis's memory. */
enum monitor_state monitor_state(const struct monitor *monitor);
/* False if the node denies CLIENT LIST, so that preheat's other processes look like any client. */
bool monitor_knows_clients(const struct monitor *monitor);
/* Closes the connections. Unlike monitor_free, it may be called inside the loop. */
void monitor_stop(struct monitor *monitor);
void monitor_free(struct monitor *monitor); /* takes NULL */
