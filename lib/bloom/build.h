/* Builds a Bloom filter under a temporary key and renames it into place. It then reads the rows
 * again, since ids that the application added to the old filter meanwhile were lost with it. */
#pragma once

#include "bloom/filter.h"
#include "session/standby.h"

/* Notes a finding if the filter is absent or unfinished, or turns away an id that exists. */
bool bloom_verify(struct bloom_filter *filter, struct error *err);

/* If Redis restarts meanwhile it may succeed with the filter unfinished, so the caller checks
 * redis_losses. */
bool bloom_build(struct bloom_filter *filter, struct standby *standby, struct error *err);
