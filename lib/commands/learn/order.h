/* Finds the ORDER BY that the cached lists of rows show. */
#pragma once

#include "commands/learn/key_guess.h"
#include "compare/evidence.h"

enum { ORDER_MOST_TERMS = 4 };

struct row_order {
    struct order_term {
        size_t column;
        bool is_descending;
    } terms[ORDER_MOST_TERMS];
    size_t count;
    bool is_explained; /* false if the lists have an order that no column gives */
};

/* Adds the terms, with commas. `qualifies` puts the table's name before each column. */
void row_order_add(struct buffer *out, const struct row_order *order,
                   const struct readable_table *table, bool qualifies);

/* `samples` has the rows of each value. Of a row's `width` cells, the last are its ranks: for each
 * column, the row's place in the server's ascending order, or NULL if the column has no order. The
 * primary key breaks the ties that are left. */
struct row_order row_order_find(const struct key_guess *guess, const struct live_values *values,
                                const struct key_with_rows *samples, size_t width);
