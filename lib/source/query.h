/* The source of a tier that has no list: one COPY of its whole query, whose rows can be used while
 * it runs. It also gives a few rows ahead of that, for the comparison. */
#pragma once

#include "source/source.h"

/* The kind's `read`, of the statement in `source->sql`. */
bool query_rows_read(struct source *source, item_handler *handler, void (*restart)(void *context),
                     void *context, struct error *err);

/* For a source that `can_stream`: waits until it has items at `*offset`, or its query is done.
 * After an outage the query begins again at its first row, and `*restarted` is set. */
bool query_rows_await(struct source *source, uint64_t *offset, bool *restarted, struct error *err);
/* Says that the items before `*offset` have been copied, so that the query may go on. */
void query_rows_release(struct source *source, uint64_t *offset);

/* A look at a query tier's first rows that costs no second query. Only for a source that
 * `can_stream`.
 * Starts the query, and waits until about `rows` rows are in the source's items. Streaming or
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

/* These read a few rows by a statement of their own, but only if PostgreSQL's planner calls it
 * cheap, and only for a moment. The handler may not wait. */
bool cheap_first_rows(struct source *source, size_t count, item_handler *handler, void *context,
                      bool *was_cheap, struct error *err);
/* Also for a tier with split_by. The handler may also get rows that are not those of `entries`.
 * `*is_complete` says that it got every row that they have. */
bool cheap_rows_of(struct source *source, struct spool *entries, item_handler *handler,
                   void *context, bool *is_complete, struct error *err);
