/* The rules that join several fields. Where a check takes a tier and a `node`, that is the tier's
 * own unless it says otherwise. */
#pragma once

#include "plan/reader.h"

/* Also fills in what follows from the fields: places, the default rollout, decoded markers. */
void plan_validate(const struct reader *reader);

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

/* Checks `request`, and gives the tier its key. */
void check_request(const struct reader *reader, struct tier *tier, const struct plan_node *node);

/* Shared with validate_value.c. */

const struct plan_node *child_or_self(const struct plan_node *node, const char *key);
/* Where a tier's `section.field` was set: in the tier, in the plan, or nowhere (NULL). */
const struct plan_node *inherited(const struct reader *reader, const struct plan_node *tier,
                                  const char *section, const char *field);
