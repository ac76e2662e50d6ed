/* From the keys that were read to a tier's finding, with the setting that mends it. */
#pragma once

#include "infer/compare_key.h"

/* Judges the keys that have the tier's names. Returns how many of them the application must have
 * written. Scratch goes to `arena`, and the texts of `comparison` to the result's. */
size_t judge_own_keys(const struct excerpt *excerpt, const struct specimen *specimens, size_t count,
                      struct arena *arena, struct comparison *comparison);

/* Whether keys of one other form hold the tier's rows. If so, `comparison` says which. */
bool judge_lookalikes(const struct source *source, const struct specimen *specimens, size_t count,
                      struct arena *arena, struct comparison *comparison);
