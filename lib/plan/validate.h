/* The rules that join several fields. */
#pragma once

#include "plan/reader.h"

/* Also fills in what follows from the fields: places, the default rollout, decoded markers. */
void plan_validate(struct reader *reader, const struct plan_node *root);
