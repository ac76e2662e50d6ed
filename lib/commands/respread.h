/* `respread`: changes the TTLs of existing keys by varying amounts, to flatten expiry cliffs. */
#pragma once

#include "session/session.h"
#include "ttl/cliffs.h"

struct respread_result {
    bool is_done, is_applied, lengthens;
    uint64_t scanned, no_ttl, changed;
    struct cliff cliffs[CLIFFS_KEPT]; /* before the change */
    size_t cliff_count;
    struct number_map after; /* keys by the Unix second of their new expiry */
};

bool command_respread(struct session *session, struct error *err);
void respread_result_free(void *own);
