/* A pass over whole tiers, on connections of its own, while changes go on being applied. It
 * rewrites the keys that are due, or with WRITE_CHANGED all that differ from their rows. */
#pragma once

#include "base/loop.h"
#include "follow/apply.h"
#include "write/writer.h"

/* It must not move once it is open. */
struct side_pass {
    struct session *main;
    struct apply *apply;
    struct side_job job;
    struct session session;
    struct result result;
    struct problems problems;

    /* The caller sets these for each pass. */
    enum write_scope scope;
    bool *is_idle; /* by target: it has no part in this pass */
    bool has_rows; /* else it only sends requests, and is no concern of the changes */

    /* A row that the pass has read may be older than a change that was applied since. So it leaves
     * such keys alone, and a change must be applied again if it may have overtaken a write. */
    struct key_set changed, unanswered;

    bool was_overtaken;

    double started;
    uint64_t written, removed; /* by the last pass */
};

void side_pass_open(struct side_pass *pass, struct session *main, bool has_rows);
/* Call it between batches of changes. Once `job.state` is SIDE_ENDED, call side_pass_finish. */
bool side_pass_start(struct side_pass *pass, struct apply *apply, struct error *err);
/* Stops a pass that is still running. `job.fault` then says how it ended. */
void side_pass_finish(struct side_pass *pass);
void side_pass_close(struct side_pass *pass);
