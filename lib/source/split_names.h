/* Where the names of a split tier's keys can come up again. The answers rest on the plan and the
 * columns' types alone, so all shards give the same. */
#pragma once

#include "source/source.h"

/* Whether other cells, or another tier, may give one of the tier's names. Only a process that sees
 * both rows can settle which of them gets it. */
bool split_may_share_names(const struct source *source);
/* Whether no name can come up in two ranges. */
bool split_keeps_names_apart(const struct source *source);
