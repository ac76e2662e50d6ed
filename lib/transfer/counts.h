/* Counts what becomes of each item, so that the report adds up. Each `context` is a tier's
 * progress. */
#pragma once

#include "transfer/progress.h"

/* Whether the item goes on a page: it is this shard's, in the sample, and not a known duplicate. */
bool counts_admit(struct tier_progress *progress, const struct item *item);
/* Whether a tier has given the sink this key's value or marker. */
bool counts_has_key(const struct transfer *transfer, struct slice key);
/* Prefetches what the delivery of this key will need. */
void counts_expect(void *context, struct slice key);
/* Counts the item as a duplicate, missing, bad or kept, or else gives it to the sink. */
bool counts_deliver(void *context, const struct item *item, struct error *err);
/* The tier's query is about to give its rows again. Keys that it has delivered are not repeated. */
void counts_restart(struct tier_progress *progress);
