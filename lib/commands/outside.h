/* Finds the keys that fit a tier's template and that the plan does not give. An earlier version of
 * the plan may have written them. */
#pragma once

#include "follow/key_search.h"
#include "transfer/transfer.h"

/* Zero is closed. */
struct outside {
    struct transfer *transfer;
    struct found_keys *tiers;
};

typedef bool outside_handler(void *context, struct tier_progress *progress, const struct item *key,
                             struct error *err);

/* Call it before the transfer reads its rows, so that it learns what their ids look like. */
void outside_open(struct outside *outside, struct transfer *transfer);
/* Once the transfer has ended, scans Redis and hands on each such key, unless it may be another's
 * or the only copy. */
bool outside_visit(struct outside *outside, outside_handler *handler, void *context,
                   struct error *err);
/* For a run: warns of such keys, if they are of a tier that was edited since it last ran. */
bool outside_warn(struct outside *outside, struct error *err);
void outside_close(struct outside *outside);
