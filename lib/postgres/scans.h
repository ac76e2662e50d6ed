/* The tables that a query reads, and the equalities that tie each to the query's key or to another
 * table, as PostgreSQL's own plan shows them. The query is planned for one key, so PostgreSQL
 * proves how far that condition reaches into views, groups, windows and unions. */
#pragma once

#include "key/template.h"
#include "postgres/catalog.h"

/* "Only the scan's rows whose `column` equals that can matter to the result." */
struct equality {
    const char *column;
    bool is_cast; /* one side is cast to text, which changes nothing only if it is text already */
    size_t placeholder; /* if `other_column` is NULL, the other side is this part of the key */
    const char *other_column;
    size_t first_other, other_count; /* scans: several are the partitions of one table */
};

struct table_scan {
    const char *schema, *table;
    struct equality *equalities;
    size_t equality_count, capacity;
};

/* Set the first three; the rest is zero. */
struct scans {
    const struct pg_description *query;
    const size_t *key_cells;
    size_t key_cell_count;

    struct table_scan *at;
    size_t count, capacity;
    /* What can change the result with no change in a table, such as "now()"; else NULL. */
    const char *unseen_input;
    bool has_parts;    /* it appends partitions, or the branches of a UNION */
    bool only_filters; /* it scans, filters and sorts, with no join, group or limit */
};

/* The names lie in `arena`. Call scans_free either way. */
bool scans_find(struct scans *scans, struct postgres *pg, struct arena *arena, struct error *err);
void scans_free(struct scans *scans);
/* `sql` with a subquery in each parameter's place, whose value the planner cannot know; or NULL. */
const char *scans_hide_parameters(const char *sql, const uint32_t *types, struct postgres *pg,
                                  struct arena *arena, struct error *err);
