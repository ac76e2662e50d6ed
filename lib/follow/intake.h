/* Gathers the stream's changes into a portion, in the background of the loop. It holds the stream
 * back while the portion is full, so a large transaction comes in portions. */
#pragma once

#include "follow/pending.h"
#include "follow/visibility.h"
#include "follow/watch.h"
#include "postgres/replication.h"

/* Zero is an empty portion. */
struct portion {
    struct pending keys;
    struct xids xids;   /* of the transactions that its keys come from */
    uint64_t position;  /* to confirm once it is applied, or 0 */
    bool is_unfinished; /* its last transaction goes on in the next portion */
    bool has_gap;       /* keys have changed that it does not name */
    double oldest;      /* the Unix time of its first commit, or 0 */
};

struct intake {
    struct session *session;
    struct watch *watch;
    struct replication *stream;
    struct portion portion;
    uint64_t transactions, changes;
    /* Of the transaction that is arriving. */
    uint32_t xid;
    bool has_changed;
    double committed_at;
    bool is_held;
};

/* Checks that the plan can be followed. `intake` must not move afterwards. */
bool intake_open(struct intake *intake, struct session *session, struct error *err);
/* Opens the slot. Every later commit will arrive. */
bool intake_start(struct intake *intake, struct error *err);
void intake_close(struct intake *intake);
/* Where the plan's stream comes from. */
bool intake_settings(const struct session *session, struct replication_settings *settings,
                     struct error *err);

/* Reconnects, which the background cannot do. Sets `*has_gap` if changes may have been missed. */
bool intake_tend(struct intake *intake, bool *has_gap, struct error *err);
/* For watch_review and watch_renew, during which no message may arrive. */
bool intake_while_held(struct intake *intake, bool (*work)(struct watch *watch, struct error *err),
                       struct error *err);
bool intake_has_work(const struct intake *intake);
/* Replaces `portion` with what has been gathered, and waits until queries see all of that. */
bool intake_take(struct intake *intake, struct visibility *visibility, struct portion *portion,
                 struct error *err);

void portion_free(struct portion *portion);
