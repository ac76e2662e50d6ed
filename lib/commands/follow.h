/* `follow`: warms, and then keeps the plan's keys true from PostgreSQL's stream of changes. */
#pragma once

#include "follow/status.h"

struct follow_result {
    enum follow_task { TASK_NONE, TASK_FOLLOW, TASK_SETUP, TASK_DROP_SLOT } task;
    const char *slot; /* NULL for a temporary one */
    struct follow_figures figures;
    const char *sql; /* of --setup; empty if nothing is missing */
    bool has_dropped;
};

bool command_follow(struct session *session, struct error *err);
