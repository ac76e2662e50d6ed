/* How `verify` judges one value that Redis holds. What is decoded goes into `scratch`. */
#pragma once

#include "commands/verify.h"
#include "infer/tier_value.h"

/* Whether it is what `run` writes for the item, but for a stamp and the order within a hash or a
 * set. Nothing is decoded. */
bool verify_is_exact(const struct tier *tier, const struct item *item, const reply *answer,
                     struct buffer *unwrapped, struct arena *scratch);
/* Whether the application reads the same from both. If not, `found` has the fields that differ, or
 * none where the two cannot be compared field by field. */
bool verify_reads_alike(const struct tier *tier, const struct item *item, const reply *answer,
                        struct arena *scratch, struct difference *found);
/* Whether it tells the application that the key has no row. */
bool verify_says_no_row(const struct tier *tier, struct slice key, const reply *answer,
                        struct arena *scratch);
/* Keeps the fields for the report, to go with the result's last finding. */
void verify_keep_fields(struct result *result, const struct tier *tier, struct slice key,
                        const struct difference *found);
