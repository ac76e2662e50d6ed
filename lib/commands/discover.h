/* `discover`: the hottest keys of a Redis, or of a MONITOR capture. */
#pragma once

#include "session/session.h"
#include "stats/ranking.h"

struct discover_result {
    bool is_done;
    uint64_t scanned;
    enum hotness { HOT_BY_FREQUENCY, HOT_BY_IDLE_TIME, HOT_BY_READS } hotness;
    struct ranking ranking;
};

bool command_discover(struct session *session, struct error *err);
void discover_result_free(void *own);
