/* The rules that join several fields. Where a check takes a tier and a `node`, that is the tier's
 * own unless it says otherwise. */
#pragma once

#include "plan/reader.h"

/* Also fills in what follows from the fields: places, the default rollout, decoded markers. */
void plan_validate(const struct reader *reader);

/* Checks a tier that has `copy`, and fills in what it has in place of a key and a query. */
void check_copy(const struct reader *reader, struct tier *tier, const struct plan_node *node);
/* `node` is the tier's hot_keys. Also sets the defaults that depend on other fields. */
void check_hot_keys(const struct reader *reader, struct tier *tier, const struct plan_node *node);
/* Checks split_by, in a tier whose key and value are sound. */
void check_split(const struct reader *reader, struct tier *tier, const struct plan_node *node);
/* Checks `value`, `cache` and `missing` together. Also fills in what the framework and the format
 * imply, and the marker's bytes. */
void check_value(const struct reader *reader, struct tier *tier, const struct plan_node *node);

/* Checks the key against the tier's framework, and adds its prefix. From then on the tier's
 * templates give whole keys, as Redis holds them. */
bool apply_key_form(const struct reader *reader, struct tier *tier, const struct plan_node *node);
/* For a tier with logical_expiry, whose node is `logical`. */
void check_stampable(const struct reader *reader, const struct tier *tier,
                     const struct plan_node *logical);
void check_library_limits(const struct reader *reader, const struct tier *tier,
                          const struct plan_node *node);

void check_follow(const struct reader *reader);
/* `key` is NULL for a Bloom filter, whose column only the server knows. */
void check_watch(const struct reader *reader, struct watch_rules *rules, const struct template *key,
                 const struct plan_node *node);

/* What the checks share is in validator.c. */

const struct plan_node *child_or_self(const struct plan_node *node, const char *key);
/* Where a tier's `section.field` was set: in the tier, in the plan, or nowhere (NULL). */
const struct plan_node *inherited(const struct reader *reader, const struct plan_node *tier,
                                  const char *section, const char *field);
/* Checks that `node`, if there is one, is one statement. `advice` completes the complaint about
 * another number of parameters; if it is NULL, any number will do. */
void check_sql(const struct reader *reader, const struct plan_node *node, size_t parameters,
               const char *advice);
/* Checks a map from placeholders of `key` to the names of columns. `field` is its name. */
void check_column_map(const struct reader *reader, const struct plan_node *map,
                      const struct template *key, const char *field);
