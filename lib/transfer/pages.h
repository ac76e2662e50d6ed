/* Moves a flow's items to the sink, one page at a time. */
#pragma once

#include "transfer/transfer.h"

static inline bool flow_relies_on_headcount(const struct flow *flow) {
    return flow->source->headcount.is_taken && !flow->result->tally.is_known;
}

static inline uint64_t flow_expected_size(const struct flow *flow) {
    return MAX(flow_size(flow), flow_relies_on_headcount(flow) ? flow->source->headcount.rows : 0);
}

/* The items a second that the rate limits let through, or NEVER. */
double flow_pace(const struct flow *flow);
/* Takes items until the page is full, or the flow has reached position `end`. */
bool pages_fill(struct flow *flow, struct spool *items, uint64_t end, struct error *err);
/* Hands on the page that was filled. `lookup` is NULL unless its items are entries to look up. */
bool pages_move(struct flow *flow, struct lookup *lookup, struct error *err);
/* Fills and moves pages until `items` ends, or the flow has reached position `end`. */
bool pages_move_stored(struct flow *flow, struct spool *items, uint64_t end, struct error *err);
