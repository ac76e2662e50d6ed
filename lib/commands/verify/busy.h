/* On a cache that is in use, the application deletes keys and rows change while `verify` reads
 * them. This tells such findings from faults. */
#pragma once

#include "transfer/transfer.h"

enum { MOST_SUSPECTS = 10000 };

/* Takes back the findings of a transfer that has ended, if Redis is in use, few keys are absent,
 * and none of the `suspects` differs on a second look. Those are the names that differed, each with
 * its `tier_index`. The second look goes to the transfer's own sink. */
bool verify_excuse_traffic(struct transfer *verified, const struct sources *sources,
                           const struct page *suspects, struct error *err);
