/* Guesses, from names and the catalog alone, which table and columns a pattern's keys come from. */
#pragma once

#include "commands/learn/tables.h"
#include "commands/live_keys.h"

enum { KEY_MOST_PARTS = 16 };

/* In product:7 and product:8, the parts are "product" and the id. */
struct key_part {
    struct slice before;                 /* the text between this part and the previous one */
    struct slice values[LIVE_KEYS_READ]; /* in each sampled key */
    bool varies;
};

struct key_parts {
    struct key_part at[KEY_MOST_PARTS];
    size_t count;
    struct slice end; /* what follows the last part */
};

enum key_cut {
    CUT_STEMS,    /* at : / | { and }, and after a start that all share, as in product.7 */
    CUT_SEGMENTS, /* without the latter, for values that all begin alike, as SKU-7 does */
    CUT_WORDS,    /* at . _ and - too, for order_7_line_2 */
};

/* Cuts the sampled keys of one pattern at the same places, into parts that columns could fill.
 * False if they do not all fall into the same parts. */
bool key_parts_cut(const struct live_values *values, enum key_cut cut, struct key_parts *parts);
bool key_parts_equal(const struct key_parts *a, const struct key_parts *b);

#define NO_COLUMN SIZE_MAX

struct key_guess {
    const struct readable_table *table;
    const struct key_parts *parts;
    size_t columns[KEY_MOST_PARTS]; /* that fills each part; NO_COLUMN leaves it as text */
    double likelihood;
};

enum { GUESSES_KEPT = 16 };

/* Zero is empty. */
struct key_guesses {
    struct key_guess at[GUESSES_KEPT]; /* the likeliest first */
    size_t count;
};

/* Adds the guesses about one table, and keeps the likeliest of all. With `is_named` the user chose
 * the table, so it need not resemble the keys. */
void key_guesses_add(struct key_guesses *guesses, const struct readable_table *table, bool is_named,
                     const struct live_values *values, const struct key_parts *parts);

bool key_guess_uses(const struct key_guess *guess, size_t column);
/* Whether one of the key's words is the table's name, such as product for shop_products. */
bool text_names_table(struct slice text, const struct readable_table *table);
