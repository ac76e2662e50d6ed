/* The rules that join several fields. */
#pragma once

#include "plan/reader.h"

/* Also fills in what follows from the fields: places, the default rollout, decoded markers. */
void plan_validate(const struct reader *reader);

/* Checks `value`, `cache` and `missing` together. Also fills in what the framework and the format
 * imply, and the marker's bytes. */
void check_value(const struct reader *reader, struct tier *tier);

/* Checks the key against the tier's framework, and adds its prefix. From then on the tier's
 * templates give whole keys, as Redis holds them. */
bool apply_key_form(const struct reader *reader, struct tier *tier);
/* For a tier with logical_expiry, whose node is `logical`. */
void check_stampable(const struct reader *reader, const struct tier *tier,
                     const struct plan_node *logical);
void check_library_limits(const struct reader *reader, const struct tier *tier);

/* Checks hot_keys.each against the key, and fills each_values. */
void check_each(const struct reader *reader, struct tier *tier);

/* Checks `request`, and gives the tier its key. */
void check_request(const struct reader *reader, struct tier *tier);

/* The node of a field such as "write.evict": in the tier, or NULL; in the tier, or else the tier's
 * own; in the tier, or else in the plan, or else NULL. */
const struct plan_node *field_of(const struct tier *tier, const char *path);
const struct plan_node *field_or_tier(const struct tier *tier, const char *path);
const struct plan_node *inherited(const struct reader *reader, const struct tier *tier,
                                  const char *path);
