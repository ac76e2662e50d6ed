/* Builds a Bloom filter, checks one that is stored, and tells when it must be built again. */
#pragma once

#include "bloom/filter.h"
#include "session/standby.h"

/* The TTL of a followed bitmap. It must not outlive `follow`, or it would turn new rows away. */
enum { BLOOM_LEASE_MILLISECONDS = 10000 };

/* A filter is due if it is absent, unfinished, about to expire or left behind by `follow`. One that
 * is followed is also due once deleted or added ids have raised its error rate. */
bool bloom_is_due(struct bloom_filter *filter, bool *is_due, struct error *err);

/* Renews the TTLs of the plan's finished bitmaps. `*lacks_any` says whether one is not there. */
bool bloom_renew_bitmaps(struct session *session, bool *lacks_any, struct error *err);

/* Notes a finding if the filter is absent or unfinished, or turns away an id that exists. */
bool bloom_verify(struct bloom_filter *filter, struct error *err);

/* Puts the filter in place, and then reads the rows again, since ids that the application added to
 * the old filter meanwhile were lost with it. If Redis restarts meanwhile it may succeed with the
 * filter unfinished, so the caller checks redis_losses. */
bool bloom_build(struct bloom_filter *filter, struct standby *standby, struct error *err);
