/* What a tier's query reads, as EXPLAIN shows it: through views, but not into most functions. */
#pragma once

#include "key/template.h"
#include "postgres/catalog.h"

/* Set the members down to `watched_count`; the rest is zero. */
struct query_reads {
    const char *sql;
    const struct pg_description *description;
    const struct template *key;
    const struct table_name *watched;
    size_t watched_count;

    struct read_table {
        const char *name; /* quoted; for a partition, that of its root */
        uint32_t oid;
        bool is_watched;
    } * tables;
    size_t table_count;
    /* Either lets a row decide whether another key exists, or what it holds. */
    bool has_limit, has_window;
};

bool query_reads_find(struct query_reads *reads, struct postgres *pg, struct arena *arena,
                      struct error *err);
