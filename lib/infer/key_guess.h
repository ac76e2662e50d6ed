/* Guesses, from names and the catalog alone, which table and columns a pattern's keys come from. */
#pragma once

#include "infer/key_parts.h"
#include "infer/tables.h"

#define NO_COLUMN SIZE_MAX

struct key_guess {
    const struct relation *table;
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
void key_guesses_add(struct key_guesses *guesses, const struct relation *table, bool is_named,
                     const struct live_values *values, const struct key_parts *parts);

bool key_guess_uses(const struct key_guess *guess, size_t column);
/* Whether one of the key's words is the table's name, such as product for shop_products. */
bool text_names_table(struct slice text, const struct relation *table);
