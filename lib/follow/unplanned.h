/* Finds the keys that fit a tier's template but that its list or query did not name, and removes
 * those that may be stale. It writes none, as they are no part of the plan. */
#pragma once

#include "source/source.h"

/* Each repair adds to these, even if it fails. */
struct repair_counts {
    uint64_t repairs; /* that were completed */
    uint64_t written, changed, removed;
    uint64_t unjudged; /* keys that no query covers, and that a first start has left alone */
};

/* Call it before the plan's rows are read, to learn what their ids look like. A key that cannot be
 * compared with a row is removed if `is_gap`, and else only counted. */
struct unplanned *unplanned_create(struct session *session, struct sources *sources, bool is_gap,
                                   struct repair_counts *counts);
/* For a tier whose ids have had colons, which the rows that are left may not show. */
void unplanned_allow_colons(struct unplanned *unplanned, size_t tier);
/* After a failure, settle the session first. Takes NULL. */
void unplanned_free(struct unplanned *unplanned);

/* `named` holds the keys that the plan has just put right. */
bool unplanned_remove(struct unplanned *unplanned, const struct key_set *named, struct error *err);
