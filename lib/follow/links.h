/* Which tables' changes mean which keys, and from which columns. */
#pragma once

#include "follow/pending.h"
#include "follow/schema.h"
#include "source/statement.h"

/* One watched table of one tier or Bloom filter. */
struct watch_link {
    enum mark_kind kind; /* of what a changed row gives */
    size_t target;       /* as in pending.h */
    const char *owner;   /* the tier or filter, for messages */
    struct table_name table;
    /* What is taken from a changed row: a column for each placeholder, or those that
     * `query` gets. */
    const char *columns[TEMPLATE_MAX_NAMES];
    size_t column_count;
    bool needs_old_rows;    /* a Bloom filter never forgets an id */
    struct statement query; /* its `body` is NULL without watch.query */
    size_t key_cells[TEMPLATE_MAX_NAMES], key_cell_count; /* of the rows of `query` */
    uint32_t oid;                                         /* of the table */
    struct slice cause; /* the parts of a MARK_WHOLE for this table */
};

struct watch_links {
    struct watch_link *at;
    size_t count, capacity;
    const char **unseen_inputs; /* by target, as in postgres/scans.h */
    struct schema schema;       /* with no stamps */
    struct buffer description;  /* a line of YAML for each link, after one for its target */
    struct arena arena;
};

/* Finds the links of the tiers and filters. Fails with ERROR_PLAN for a fault in a query or a
 * watch. Call links_free either way. */
bool links_find(struct watch_links *links, struct session *session, struct error *err);
void links_free(struct watch_links *links);
