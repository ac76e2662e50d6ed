/* What a tier's framework asks of its keys and of its other settings. */
#pragma once

#include "plan/validator.h"

/* Checks the key and adds the prefix. From then on the tier's templates give whole keys, as Redis
 * holds them. */
bool apply_key_form(const struct validator *validator, struct tier *tier,
                    const struct plan_node *node);
/* For a tier with logical_expiry, whose node is `logical`. */
void check_stampable(const struct validator *validator, const struct tier *tier,
                     const struct plan_node *logical);
void check_keyv(const struct validator *validator, const struct tier *tier,
                const struct plan_node *node);
