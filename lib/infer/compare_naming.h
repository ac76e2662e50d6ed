/* Whether the application keeps a tier's rows under other names, or in another database. */
#pragma once

#include "infer/compare_key.h"

/* If the keys of one form hold the tier's rows, returns one of them and fills `comparison`, whose
 * texts go to the result's arena. Else NULL. `database` is where they are, or NULL for the job's.
 */
const struct specimen *judge_lookalikes(const struct source *source,
                                        const struct specimen *specimens, size_t count,
                                        const uint64_t *database, struct arena *arena,
                                        struct comparison *comparison);
