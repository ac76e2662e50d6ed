/* `purge --match`: removes the keys that a scan finds, whoever wrote them. */
#pragma once

#include "key/patterns.h"
#include "session/session.h"

struct purged_match {
    const char *glob; /* NULL if a plan's keys are purged */
    uint64_t matched, removed, removed_again;
    uint64_t removed_at_once;       /* of `removed`: those too big to be left to expire */
    const struct pattern *patterns; /* without their examples */
    size_t pattern_count;
};

bool purge_match(struct session *session, struct purged_match *found, struct error *err);
