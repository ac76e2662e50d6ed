/* Tells how `follow` is doing, by log lines, report files and --ready-file. It runs inside every
 * wait, so it goes on while the main loop is held up by an outage. */
#pragma once

#include "follow/follower.h"

enum follow_state {
    FOLLOW_STARTING,
    FOLLOW_REPAIRING,
    FOLLOW_BEHIND,
    FOLLOW_NO_REDIS,
    FOLLOW_NO_POSTGRES,
    FOLLOW_READY,
};

extern const char *const follow_state_names[];

struct follow_figures {
    enum follow_state state;
    double lag;        /* seconds; NAN before the slot is open */
    double held_bytes; /* of WAL; the same */
    uint64_t transactions, changes, reconnects;
    uint64_t refreshed; /* keys that were absent or due */
    struct repair_counts repairs;
    struct reread_counts *rereads; /* by target, or NULL */
    struct apply_counts *tiers;    /* one for each of the result's tiers, or NULL */
};

struct status {
    const struct follower *follower;
    struct follow_figures *figures;
    struct watcher watcher;
    double started, next_export, next_line;
    double away_since; /* of a server, or 0 */
    bool has_ready_file;
};

/* Removes the ready file of an earlier process, and fails if none could be written. `status` must
 * not move afterwards. Call status_close even if it fails. */
bool status_open(struct status *status, const struct follower *follower,
                 struct follow_figures *figures, struct error *err);
/* Takes the figures for the last time, and removes the ready file. */
void status_close(struct status *status);
