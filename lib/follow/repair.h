/* Compares the whole plan with PostgreSQL and makes Redis right. `follow` does this to warm up, and
 * after each gap in the stream of changes. */
#pragma once

#include "follow/apply.h"
#include "follow/unplanned.h"

enum repair_cause {
    REPAIR_START, /* follow has started with a fresh slot; Redis tells whether it ever ran before */
    REPAIR_RESUME, /* follow has started with a named slot that has kept every change */
    REPAIR_GAP,    /* changes were lost while it ran, or a table was truncated */
};

/* Open the slot first, take the plan's lock, and leave no lookup or Redis request under way. It
 * opens sources and a writer of its own, and puts the pass's counts in the result's tiers.
 * Every reply has come when it succeeds. After a failure it has settled the session, unless
 * PostgreSQL refused a query. */
bool repair_plan(struct session *session, struct apply *apply, enum repair_cause cause,
                 uint64_t promotions, struct repair_counts *counts, struct error *err);
/* Whether the plan has been followed in this Redis before. */
bool repair_finds_record(struct session *session, bool *was_followed, struct error *err);
/* Records that a repair is owed, for the next process if this one is killed. A plan that has never
 * been followed in this Redis owes none. */
bool repair_note_gap(struct session *session, struct error *err);
