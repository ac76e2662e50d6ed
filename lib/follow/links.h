/* Which tables' changes mean which keys, and from which columns. */
#pragma once

#include "postgres/catalog.h"
#include "source/statement.h"

/* One watched table of one tier or Bloom filter. */
struct watch_link {
    size_t target;     /* as in pending.h */
    const char *owner; /* the tier or filter, for messages */
    struct table_name table;
    /* What is taken from a changed row: a column for each placeholder, or the primary key that
     * `query` gets. */
    const char *columns[TEMPLATE_MAX_NAMES];
    size_t column_count;
    bool needs_old_rows;    /* a Bloom filter never forgets an id */
    struct statement query; /* its `body` is NULL without watch.query */
    size_t key_cells[TEMPLATE_MAX_NAMES], key_cell_count; /* of the rows of `query` */
};

struct watch_links {
    struct watch_link *at;
    size_t count, capacity;
    struct arena arena;
};

/* Finds the links of the tiers and filters that the options select, and warns of changes that they
 * will miss. Fails with ERROR_PLAN if the plan must say more. Call links_free either way. */
bool links_find(struct watch_links *links, struct session *session, struct error *err);
void links_free(struct watch_links *links);
