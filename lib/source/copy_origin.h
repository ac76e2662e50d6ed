/* The Redis that a copy tier reads. */
#pragma once

#include "redis/losses.h"
#include "session/session.h"

/* Zero is not connected. It must not move once it is. */
struct origin_redis {
    struct redis_settings settings;
    struct redis *redis;
    bool shares_server;   /* it is another database of the target's server */
    struct losses losses; /* outlasts the connection */
};

/* Connects, unless it is connected. Fails with ERROR_PLAN if it is the session's own Redis. */
bool copy_origin_open(struct origin_redis *origin, struct session *session, const struct tier *tier,
                      struct arena *arena, struct error *err);
/* Call it before the first read. Later calls fail with ERROR_BLOCKED if the source may have lost
 * its keys since the one before. */
bool copy_origin_check_intact(struct origin_redis *origin, const struct tier *tier,
                              struct error *err);
/* Drops every request. It can be opened again. */
void copy_origin_close(struct origin_redis *origin);
