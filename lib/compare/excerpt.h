/* A few of a tier's keys, with the rows and values that the plan has for them. A query tier is
 * asked a second time only where PostgreSQL's planner calls that cheap. */
#pragma once

#include "source/source.h"

enum { EXCERPT_MOST_KEYS = 1200 };

struct excerpt_key {
    struct item item;   /* its key, and its value once it `has_value` */
    struct slice parts; /* its data is NULL if the row cannot be asked for */
    bool is_listed;     /* `parts` is a list's entry, and was not taken from a key in Redis */
    bool is_first;      /* it is among the hottest or first */
    bool is_wanted;     /* set by the caller: Redis has a value to compare its own with */
    bool was_asked;     /* the query has given its row if there is one */
    bool has_row;       /* also a bad one, or one whose value found no room here */
    bool has_value, is_encoded;

    struct buffer cells; /* a struct slice for each cell, row after row */
    size_t row_count;
};

/* Set the first two members; the rest is zero. */
struct excerpt {
    struct source *source;
    bool is_read_next; /* the transfer begins with this tier, so its query can be started */
    struct excerpt_key *keys;
    size_t count, first_left, bytes;
    struct number_map places; /* in `keys`, from 1, by the key's hash */
    bool is_whole;            /* every row of the tier was seen */
    bool must_stop;           /* the failure is one that the transfer itself would have met */
    struct arena arena;
};

/* Adds the key that has these pieces, one for each placeholder. NULL if no row can have it, or the
 * excerpt is full. */
struct excerpt_key *excerpt_add(struct excerpt *excerpt, const struct slice *pieces);
/* Adds a list's hottest keys, or a query's first. It comes after every excerpt_add. */
bool excerpt_add_first(struct excerpt *excerpt, size_t count, struct error *err);
/* Gives the wanted keys their values, as far as that is cheap. */
bool excerpt_fill(struct excerpt *excerpt, struct error *err);
void excerpt_free(struct excerpt *excerpt);

static inline bool excerpt_lacks_row(const struct excerpt *excerpt, const struct excerpt_key *key) {
    return !key->has_row && (key->was_asked || excerpt->is_whole);
}
