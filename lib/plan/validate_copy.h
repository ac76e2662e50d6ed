/* Checks a tier that has `copy`, and fills in what it has in place of a key and a query. */
#pragma once

#include "plan/validator.h"

void check_copy(const struct validator *validator, struct tier *tier, const struct plan_node *node);
