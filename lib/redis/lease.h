/* One run at a time: a key with a short TTL that its holder renews in the background. */
#pragma once

#include "redis/redis.h"

/* Zero is a lease that was never asked for. It must not move once it has been. */
struct lease {
    struct redis *redis;
    struct loop *loop;
    struct shown key;
    uint64_t token;
    enum { LEASE_ASKING, LEASE_HELD, LEASE_TAKEN, LEASE_NO_ROOM } state;
    bool is_renewing;
    struct chore renewal;
};

/* Waits out one lease, in case its holder has died, and then fails with ERROR_LOCKED. If another
 * run takes the lease later, that error comes out of a wait on the loop. */
bool lease_acquire(struct lease *lease, struct redis *redis, struct loop *loop, const char *name,
                   struct error *err);
/* Leaves a lease that another run holds by now. */
bool lease_release(struct lease *lease, struct error *err);
