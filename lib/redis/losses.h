/* Notices that Redis may have lost keys or deletes, also while nothing is being written. */
#pragma once

#include "redis/observe.h"

/* Zero has not looked yet. */
struct losses {
    struct observation before, after;
    uint64_t counted, servers_met; /* by the client */
    bool is_blind;                 /* a node gives no INFO */
};

/* Sets `*loss` to what has happened to Redis since the last look, or to NULL. */
bool losses_look(struct losses *losses, struct redis *redis, const char **loss, struct error *err);
/* Whether the client has met a server that the last look did not see. */
bool losses_need_look(const struct losses *losses, const struct redis *redis);
void losses_free(struct losses *losses);
