/* Keeps apart the jobs that could touch the same keys, by locks with a short TTL that their holders
 * renew in the background. A job on the whole plan holds the plan's lock. A shard holds a lock of
 * its own, and shares the plan's with the other shards of its count. */
#pragma once

#include "key/shard.h"
#include "redis/redis.h"

struct lock {
    struct lease *lease;
    struct shown key, note_key; /* the second says who holds the first, for whoever is kept out */
    uint64_t token;   /* the holder's; for a shared lock, that of the group it has joined, or 0 */
    uint64_t sharers; /* the count of the shards that may share it, or 0 */
    enum { LOCK_ASKING, LOCK_HELD, LOCK_TAKEN, LOCK_NO_ROOM } state;
    bool is_renewing;
    struct loop_task renewal;
};

/* Zero is a lease that was never asked for. It must not move once it has been. */
struct lease {
    struct redis *redis;
    struct loop *loop;
    struct shown holder;
    struct lock locks[2];
    size_t lock_count;
    uint64_t lapses; /* the renewals that found the job's own lock gone */
};

/* Set the first three members first. If another run holds the lock, waits 15 seconds in case that
 * run has died, and then fails with ERROR_LOCKED. If the lock is lost later, the same error comes
 * out of a wait on the loop. */
bool lease_acquire(struct lease *lease, uint64_t plan_hash, struct shard shard, struct error *err);
/* Renews at once, so that `lapses` is up to date. */
bool lease_renew(struct lease *lease, struct error *err);
/* Does not delete a lock that another run has taken over. */
bool lease_release(struct lease *lease, struct error *err);
