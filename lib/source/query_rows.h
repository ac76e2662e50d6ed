/* A look at a query tier's first rows that costs no second query. Only for a source that
 * `can_stream`. */
#pragma once

#include "source/source.h"

/* Starts the query, and waits until about `rows` rows are in the source's items. Streaming or
 * counting the source goes on from there, and reports the query's failure if it has one. */
bool query_rows_peek(struct source *source, uint64_t rows, bool *is_whole, struct error *err);
/* Starts the query, or waits for one event while its rows gather in the items with no pause. */
bool query_rows_read_on(struct source *source, bool *is_running, struct error *err);

enum { QUERY_FIRST_ROWS = 2000 };

/* Sums of the source's `row_bound`, while none of its running query's rows has been used. */
struct bounds_read {
    uint64_t first, all; /* over QUERY_FIRST_ROWS rows, and over all so far */
};

struct bounds_read query_rows_bounds(const struct source *source);
/* Cancels the query if it is still running. Takes any source. */
void query_rows_stop(struct source *source);
