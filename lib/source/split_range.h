/* One statement of a tier with split_by, read into items. It never pauses, so its transaction ends
 * however long Redis makes the job wait. */
#pragma once

#include "source/row_groups.h"

/* Set `source` and `sql`, which is a COPY; the rest is zero. */
struct range {
    struct source *source;
    struct buffer sql;
    struct pg_query query;
    struct groups groups;
    struct spool items;
    uint64_t count;  /* of the items */
    double heard_at; /* NAN if it ended with no row while nobody waited for it */
};

bool range_start(struct range *range, struct error *err);
/* Waits for the last row. After an outage it reads the range again. */
bool range_finish(struct range *range, struct error *err);
/* Cancels the statement if it is running. */
void range_free(struct range *range);
