/* Keys that are a template's but for a prefix, a separator or a plural s, such as :1:product:7
 * or product_7 for product:{id}. Only their values can tell whether the application keeps the
 * tier's rows there. */
#pragma once

#include "compare/excerpt.h"
#include "compare/sampler.h"

/* Whether `name` is such a key. If so, `other` is the template with that key's literals, which
 * point into `name`, and `pieces` has what stands for each placeholder. `other` has no `text`. */
bool lookalike_find(const struct template *tpl, struct slice name, struct template *other,
                    struct slice *pieces);
/* The same number, never 0, for all templates with the same literals. */
uint64_t lookalike_form(const struct template *tpl);

/* If the keys of one form hold the tier's rows, returns one of them and fills `comparison`, whose
 * texts go to the result's arena. Else NULL. `database` is where they are, or NULL for the job's.
 */
const struct cached_key *judge_lookalikes(const struct source *source,
                                          const struct cached_key *cached_keys, size_t count,
                                          const uint64_t *database, struct arena *arena,
                                          struct comparison *comparison);
