/* Finds the table, the columns, the order and the settings that a pattern's values come from. */
#pragma once

#include "commands/learn/key_guess.h"
#include "compare/settings.h"

/* order.c */

enum { ORDER_MOST_TERMS = 4 };

struct row_order {
    struct order_term {
        size_t column;
        bool is_descending;
    } terms[ORDER_MOST_TERMS];
    size_t count;
    bool is_explained; /* false if the lists have an order that no column gives */
};

/* The terms, with commas. `qualifies` puts the table's name before each column. */
const char *row_order_text(const struct row_order *order, const struct readable_table *table,
                           bool qualifies, struct arena *arena);

/* `samples` has the rows of each value. Of a row's `width` cells, the last are its ranks: for each
 * column, the row's place in the server's ascending order, or NULL if the column has no order. The
 * primary key breaks the ties that are left. */
struct row_order row_order_find(const struct key_guess *guess, const struct live_values *values,
                                const struct key_with_rows *samples, size_t width);

/* origin.c */

struct value_origin {
    struct key_guess key; /* its table is NULL if none was found */
    struct settings settings;
    struct row_order order;
    bool has_other_rows;  /* most cached collections have more or fewer rows than the table */
    const char *obstacle; /* with no table: why a likely one could not be read, or NULL */
    struct arena arena;   /* holds the rows and the settings; the caller frees it */
};

/* `is_named` says that the user chose the tables. It fails only if the job must stop. */
bool origin_find(struct session *session, const struct tables *tables, bool is_named,
                 const struct live_values *values, struct arena *arena, struct value_origin *origin,
                 struct error *err);
