/* The changed rows of a table with a watch.query, until that query has given their keys. */
#pragma once

#include "base/spool.h"
#include "follow/links.h"
#include "follow/pending.h"

/* Zero is an empty backlog. */
struct query_backlog {
    struct parts_queue {
        struct spool spool;
        uint64_t offset; /* of the first that is left */
        size_t count;
    } rows,       /* primary keys */
        keys;     /* what the query has given, until it is marked */
    size_t batch; /* how many the next query gets; 0 before the first */
};

bool query_backlog_add(struct query_backlog *backlog, struct slice parts, struct error *err);
/* Runs the link's query for a batch of the rows, and moves them on as keys. */
bool query_backlog_run(struct query_backlog *backlog, const struct watch_link *link,
                       struct postgres *pg, struct error *err);
/* Moves about `*room` bytes of keys to `marks`, and subtracts what it moved from `*room`. */
bool query_backlog_mark(struct query_backlog *backlog, const struct watch_link *link,
                        struct pending *marks, size_t *room, struct error *err);
void query_backlog_free(struct query_backlog *backlog);
