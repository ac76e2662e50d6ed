/* `purge`: removes a plan's keys gradually, so that the misses do not flood the database. */
#pragma once

#include "session/session.h"

struct purge_result {
    bool is_applied; /* --yes was given */
};

bool command_purge(struct session *session, struct error *err);
