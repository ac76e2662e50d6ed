/* A commit is decoded as soon as it is in the WAL. Queries see it later: under synchronous
 * replication once a standby has answered, and on a standby once it is replayed. */
#pragma once

#include "base/number_map.h"
#include "session/standby.h"

/* Transaction ids as the stream gives them, without their epoch. Zero is an empty list. */
struct xids {
    uint32_t *at;
    size_t count, capacity;
};

struct visibility {
    struct session *session;
    struct standby standby;
    /* The latest snapshot. It serves for as long as it shows the commits that are asked about. */
    uint32_t next_xid;
    struct number_map running;
    double taken_at; /* 0 if there is none */
    struct buffer text;
};

/* `visibility` must not move afterwards. Call visibility_close even if it fails. */
bool visibility_open(struct visibility *visibility, struct session *session, struct error *err);
void visibility_close(struct visibility *visibility);
/* Whether rows are read from another server than the one that the stream comes from. */
bool visibility_needs_replay(const struct visibility *visibility);
/* Makes the session's later queries wait until their server has replayed `position`. */
void visibility_require_replay(struct visibility *visibility, uint64_t position);
/* Waits until a new query on the primary sees all these commits. They were visible by `taken_at`.
 */
bool visibility_await(struct visibility *visibility, const struct xids *xids, struct error *err);
/* Waits for the transactions that are running. One of them may have committed just before a slot
 * was made, so that the stream leaves it out, and not be visible yet. */
bool visibility_await_running(struct visibility *visibility, struct error *err);
/* Drops the snapshot, which says nothing about a server that has taken over. */
void visibility_forget(struct visibility *visibility);
