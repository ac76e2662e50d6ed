#pragma once

#include "plan/validator.h"

/* Checks split_by, in a tier whose key and value are sound. */
void check_split(const struct validator *validator, struct tier *tier,
                 const struct plan_node *node);
