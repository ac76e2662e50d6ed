/* Finds or makes a logical replication slot, and starts its stream. */
#pragma once

#include "postgres/walsender.h"

struct replication_slot {
    const char *name;
    bool is_temporary;
    bool is_new;
    uint64_t confirmed; /* the slot delivers what commits after this position */
};

/* Set `name` and `is_temporary` first. A slot that has lost its WAL is made again. */
bool replication_slot_acquire(struct walsender *sender, struct replication_slot *slot,
                              struct error *err);
bool replication_slot_start(struct walsender *sender, const char *name, const char *publication,
                            uint64_t position, struct error *err);
