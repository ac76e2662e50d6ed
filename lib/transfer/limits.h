/* The limits that a command may set on a transfer: bad rows, missing rows and empty tiers. */
#pragma once

#include "transfer/progress.h"

enum { BAD_ROWS_NAMED = 20 }; /* in warnings, for each tier */

/* Fails with ERROR_BLOCKED. */
bool judge_missing(const struct tier *tier, uint64_t missing, uint64_t entries, struct error *err);

/* For a sink's `judge_bad_row`. Both warn of the first 20; the second fails past max_bad_rows. */
bool warn_of_bad_row(struct tier_progress *progress, const struct item *item, struct error *err);
bool limit_bad_rows(struct tier_progress *progress, const struct item *item, struct error *err);
/* For a sink's `judge_tier`. Before they fail, they wait for the replies that Redis owes. */
bool refuse_empty(struct tier_progress *progress, struct error *err);
bool refuse_empty_or_missing(struct tier_progress *progress, struct error *err);

/* With --tier, a tier that was left out may have the row of a key that this one lacks. */
bool shares_keys_with_skipped_tier(const struct tier_progress *progress);
/* Whether a tier that has ended gave no row for its constant key, which is known without one. */
bool progress_lacks_constant_key(const struct tier_progress *progress);
