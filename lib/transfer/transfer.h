/* The one transfer loop, which moves each source's items to a sink, page by page. It counts
 * duplicates and missing and bad rows; each command chooses how those counts are judged. */
#pragma once

#include "transfer/progress.h"

/* `results` has an element for each source, whose counts start again from zero. */
void transfer_open(struct transfer *transfer, struct session *session,
                   const struct sources *sources, struct tier_result *results, struct sink sink);
void transfer_close(struct transfer *transfer);

/* Reads the tier's rows now, unless their number is known or it is read in ranges. */
bool progress_count_rows(struct tier_progress *progress, struct error *err);
/* Gives the number of items in the plan. Reads every query tier now that has no row count. */
bool transfer_count(struct transfer *transfer, uint64_t *total, struct error *err);
/* After a failure: the rows of a row count that were not reached count as pending. */
void transfer_plan_unread(struct transfer *transfer);
/* Goes on until `percent` of the plan has been handed to the sink. Below 100 it has to count the
 * plan first. At 100 the markers follow, when no later tier can bring a row for their key. */
bool transfer_until(struct transfer *transfer, double percent, struct error *err);
