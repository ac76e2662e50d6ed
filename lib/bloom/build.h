/* Puts a Bloom filter in Redis: built aside, swapped in whole, and then given a second read of its
 * rows, since what the application added to the old filter meanwhile went with it. */
#pragma once

#include "bloom/filter.h"
#include "session/standby.h"

/* With `only_if_due`, leaves a finished filter that is not about to expire. If Redis restarts
 * meanwhile it may succeed with the filter unfinished, so the caller checks redis_losses. */
bool bloom_build(struct bloom_filter *filter, struct standby *standby, bool only_if_due,
                 struct error *err);
