/* Works out how a changed row of each table that a query reads leads to the keys that it can alter:
 * by its own columns, by a query along the joins, or not at all. */
#pragma once

#include "postgres/scans.h"

/* One use of a table in the query. */
struct route {
    const struct table_facts *table; /* for a partition, its root */
    bool is_traced;
    /* With no `sql`, one for each placeholder. Else `sql` gets an array for each, and gives keys.
     */
    const char *columns[TEMPLATE_MAX_NAMES];
    size_t column_count;
    const char *sql;
};

/* Set the first four; the rest is zero. */
struct trace {
    const struct pg_description *query;
    const size_t *key_cells;
    const struct column_origin *origins; /* of those cells */
    size_t key_cell_count;

    struct route *routes;
    size_t count;
    struct route origin;      /* is traced if all of the key is columns of one table */
    const char *unseen_input; /* as in postgres/scans.h */
};

/* All that it finds lies in `arena`. */
bool trace_query(struct trace *trace, struct postgres *pg, struct arena *arena, struct error *err);
