/* Finds the conditions that the cached rows of a table meet and its other rows do not, such as
 * `published` or `tenant_id = 7`. A condition that is too narrow costs misses, and a missing one
 * publishes hidden rows, so a doubt is settled for the condition. */
#pragma once

#include "infer/tables.h"
#include "value/rule.h"

struct conditions {
    const struct table *table;
    struct arena *arena;
    struct trait *traits; /* what is asked of each row */
    size_t trait_count;
    uint64_t cached_rows;
    bool is_for_lists;
};

/* `is_in_key` has an element for each column. */
struct conditions conditions_begin(const struct table *table, const bool *is_in_key,
                                   bool is_for_lists, struct arena *arena);
/* Adds `trait_count` expressions to a SELECT list, each after a comma. */
void conditions_add_selection(const struct conditions *conditions, struct buffer *sql);
/* Takes the cells of those expressions for a row that the application has cached. */
void conditions_note_cached(struct conditions *conditions, const struct slice *cells);
/* Counts the table's other rows, or those of a sample, and adds each condition to `found`, which
 * needs room for one a column. A row that is valid until some time must outlast `ttl` seconds. */
bool conditions_find(struct conditions *conditions, struct postgres *pg, bool reads_all_rows,
                     uint64_t ttl, struct names *found, struct error *err);

/* Adds `text` as an SQL literal for a column of that type. */
void sql_add_literal(struct buffer *sql, struct slice text, enum column_type type);
