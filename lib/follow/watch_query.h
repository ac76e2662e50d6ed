/* The changed rows of a table with a watch.query, until that query has given their keys. */
#pragma once

#include "base/spool.h"
#include "follow/links.h"
#include "follow/watch.h"

/* Zero is an empty backlog. */
struct query_backlog {
    struct spool rows; /* primary keys, as parts */
    uint64_t offset;   /* of the first that is left */
    size_t count;
    size_t batch; /* how many the next query gets; 0 before the first */
};

bool query_backlog_add(struct query_backlog *backlog, struct slice parts, struct error *err);
/* Runs the link's query for some of the first `*rows` rows, which it lessens. Adds to `*marks`. */
bool query_backlog_run(struct query_backlog *backlog, const struct watch_link *link,
                       struct postgres *pg, size_t *rows, watch_marker *mark, void *context,
                       size_t *marks, struct error *err);
