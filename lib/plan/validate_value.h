/* The rules that join a tier's `value`, `cache` and `missing` sections. */
#pragma once

#include "plan/reader.h"

/* Also fills in what the framework and the format imply, and the marker's bytes. `node` is the
 * tier's. */
void validate_value(struct reader *reader, struct tier *tier, const struct plan_node *node);
