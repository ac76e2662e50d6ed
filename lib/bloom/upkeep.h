/* Tells when a Bloom filter must be built again, and keeps one that is followed from outliving
 * `follow`, after which it would turn new rows away. */
#pragma once

#include "bloom/filter.h"

/* The TTL of a followed bitmap. */
enum { BLOOM_LEASE_MILLISECONDS = 10000 };

/* A filter is due if it is absent, unfinished, about to expire or left behind by `follow`. One that
 * is followed is also due once deleted or added ids have raised its error rate. */
bool bloom_is_due(struct bloom_filter *filter, bool *is_due, struct error *err);

/* Renews the TTLs of the plan's finished bitmaps. `*lacks_any` says whether one is not there. */
bool bloom_renew_bitmaps(struct session *session, bool *lacks_any, struct error *err);

/* A module's filter must not lapse, since it would then turn every id away. So a key beside it says
 * whether it was `follow` that built it. This queues the command that sets or removes that key. */
void bloom_note_builder(const struct bloom_filter *filter);
