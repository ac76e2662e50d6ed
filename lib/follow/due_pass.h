/* Rewrites the keys that are absent or due, as `refresh` does, in short turns between which changes
 * are applied. */
#pragma once

#include "follow/apply.h"
#include "source/source.h"
#include "write/writer.h"

/* It must not move once it is open. */
struct due_pass {
    struct session *session;
    struct apply *apply;
    struct good_lists good_lists;
    double next_turn; /* by clock_now */
    uint64_t written; /* in all passes */

    bool is_running;
    double started;
    struct sources sources;
    struct bloom_filters filters;
    struct writer writer;

    struct observation observation;
    /* A query tier's rows are read when the pass begins, so these keys' rows may be outdated. */
    struct key_set changed;
    double total, done, turn_size; /* in keys */
};

/* From here on, a list that has a fault is replaced by the last good one. */
void due_pass_open(struct due_pass *pass, struct session *session);
/* Call it at `next_turn`. Nothing is under way when it returns. */
bool due_pass_turn(struct due_pass *pass, struct apply *apply, struct error *err);
/* Drops a pass that is running, and puts off the next, since a repair does the same work. After a
 * failure, call session_settle first. */
void due_pass_end(struct due_pass *pass);
void due_pass_close(struct due_pass *pass);
