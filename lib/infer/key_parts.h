/* Cuts the sampled keys of one pattern at the same places, into parts that columns could fill. */
#pragma once

#include "infer/live_keys.h"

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

/* False if the keys do not all fall into the same parts. */
bool key_parts_cut(const struct live_values *values, enum key_cut cut, struct key_parts *parts);
bool key_parts_equal(const struct key_parts *a, const struct key_parts *b);
