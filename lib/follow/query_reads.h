/* What a tier's query reads, as EXPLAIN shows it: through views, but not into most functions. */
#pragma once

#include "follow/links.h"

struct query_reads {
    struct read_table {
        const char *name; /* quoted; for a partition, that of its root */
        uint32_t oid;
        bool is_watched;
    } * tables;
    size_t table_count;
    /* Either lets a row decide whether another key exists, or what it holds. */
    bool has_limit, has_window;
};

/* `watched` are the tier's links so far. */
bool query_reads_find(struct postgres *pg, const struct statement *statement,
                      const struct template *key, const struct watch_link *watched,
                      size_t watched_count, struct query_reads *reads, struct arena *arena,
                      struct error *err);
