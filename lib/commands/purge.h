/* `purge`: removes a plan's keys gradually, so that the misses do not flood the database. */
#pragma once

#include "commands/purge_match.h"

struct purge_result {
    bool is_applied; /* --yes was given */
    struct purged_match match;
};

bool command_purge(struct session *session, struct error *err);
