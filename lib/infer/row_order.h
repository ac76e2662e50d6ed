/* Finds the ORDER BY that the cached lists of rows show. */
#pragma once

#include "infer/key_rows.h"

enum { ORDER_MOST_TERMS = 4 };

struct row_order {
    struct order_term {
        size_t column;
        bool is_descending;
    } terms[ORDER_MOST_TERMS];
    size_t count;
    bool is_explained; /* false if the lists have an order that no column gives */
};

/* `rows` were read with their ranks. The primary key breaks the ties that are left. */
struct row_order row_order_find(const struct key_guess *guess, const struct live_values *values,
                                const struct key_rows *rows, struct arena *arena);
/* Adds the terms, with commas. `qualifies` puts the table's name before each column. */
void row_order_add(struct buffer *out, const struct row_order *order, const struct relation *table,
                   bool qualifies);
