/* What becomes of each item of a flow, so that the report adds up. */
#pragma once

#include "transfer/transfer.h"

/* Whether the item goes on a page: it is this shard's, in the sample, and not a known duplicate. */
bool accounts_admit(struct flow *flow, const struct item *item);
/* Says that the item's key will be delivered within the next few thousand. */
void accounts_expect(const struct flow *flow, struct slice key);
/* Counts the item, or gives it to the sink. Fails with ERROR_FAILED past max_bad_rows. */
bool accounts_deliver(struct flow *flow, const struct item *item, struct error *err);
/* The tier's query is about to give its rows again. */
void accounts_restart(struct flow *flow);
/* At a tier's end. Fails with ERROR_BLOCKED if it is empty, or misses too many rows. */
bool accounts_judge(struct flow *flow, struct error *err);
