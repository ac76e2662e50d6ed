/* `discover`: the hottest keys of a Redis, or of a MONITOR capture. */
#pragma once

#include "store/hottest.h"

struct discover_result {
    bool is_done;
    struct hottest hottest;
};

bool command_discover(struct session *session, struct error *err);
void discover_result_free(void *own);
