/* Finds or makes a logical replication slot, and starts its stream. */
#pragma once

#include "postgres/walsender.h"

struct replication_slot {
    const char *name;
    bool is_temporary;
    bool is_new;
    uint64_t confirmed; /* the slot delivers what commits after this position */
};

/* Set `name` and `is_temporary` first. Sets `is_new` if the slot has yet to be made, as it is
 * absent or has lost its WAL. */
bool replication_slot_find(struct walsender *sender, struct replication_slot *slot,
                           struct error *err);
bool replication_slot_make(struct walsender *sender, struct replication_slot *slot,
                           struct error *err);
bool replication_slot_start(struct walsender *sender, const char *name, const char *publication,
                            uint64_t position, struct error *err);
