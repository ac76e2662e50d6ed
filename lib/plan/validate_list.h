/* The checks of how a tier selects entries from its hot-key file. */
#pragma once

#include "plan/validator.h"

/* `node` is the tier's hot_keys. Also sets the defaults that depend on other fields. */
void check_hot_keys(const struct validator *validator, struct tier *tier,
                    const struct plan_node *node);
