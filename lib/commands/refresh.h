/* `refresh`: rewrites the keys that are absent, soon expire or have changed, once or at each
 * --every. */
#pragma once

#include "commands/rollout.h"

struct refresh_result {
    struct rollout_result last_pass;
    bool went_well; /* that pass */
    uint64_t passes, written_in_all_passes, changed_in_all_passes, removed_in_all_passes;
};

bool command_refresh(struct session *session, struct error *err);
