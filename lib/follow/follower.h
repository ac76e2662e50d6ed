/* The main loop of `follow`: it applies batches of changes, repairs after a gap, and confirms to
 * PostgreSQL what Redis has acknowledged. */
#pragma once

#include "base/clock.h"
#include "base/spool.h"
#include "follow/intake.h"
#include "follow/passes.h"
#include "follow/repair.h"
#include "redis/observe.h"

/* Set `session`; the rest is zero. It must not move once it is open. */
struct follower {
    struct session *session;
    struct intake intake;
    struct visibility visibility;
    struct apply *apply;
    struct portion portion; /* the one that is being applied */
    struct second_passes second_passes;
    struct pending second_keys;
    struct passes passes;
    struct pending overtaken; /* keys to apply again once the running pass has ended */
    bool *idle_tiers;         /* for the session */
    struct losses losses;
    struct repair_counts repairs;
    double untrue_since; /* by clock_now, while a repair may be needed; else 0 */
    uint64_t ready_at;   /* where the WAL ended after the last repair or reconnect */
    double next_look, next_review;
};

/* Checks the plan, compares it with the application's keys, and takes the lock and the slot. */
bool follower_open(struct follower *follower, struct error *err);
/* Warms, and follows until something fails. A signal and the deadline are such failures. */
bool follower_run(struct follower *follower, struct error *err);
/* Ends the passes, which must not outlast the lock. */
void follower_stop(struct follower *follower);
/* Call follower_stop and session_settle first. */
void follower_close(struct follower *follower);
