/* Finds the keys that fit a tier's template but that its list or query did not name, and removes
 * those that may be stale. It writes none, as they are no part of the plan. */
#pragma once

#include "follow/apply.h"
#include "write/writer.h"

/* Each repair adds to these, even if it fails. */
struct repair_counts {
    uint64_t repairs; /* that were completed */
    uint64_t written, changed, removed;
    uint64_t unjudged; /* keys that no query covers, and that a first start has left alone */
};

/* `writer` has just put the plan's own keys right. A key that cannot be compared with a row is
 * removed if `is_gap`, and else only counted. After a failure it has called session_end_requests.
 */
bool unplanned_remove(const struct writer *writer, const struct apply *apply, bool is_gap,
                      struct repair_counts *counts, struct error *err);
