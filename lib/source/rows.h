/* Turns the rows of a tier's query into items, each a key and its value or a bad row. Where a key
 * can have several rows, they are first grouped, in whatever order they arrive. */
#pragma once

#include "source/source.h"

/* Checks the query, finds the columns of the key and the value, and sets `source->sql`. */
bool row_item_bind(struct source *source, struct error *err);
/* The item is valid until the next call. With `rows: many` its value is the packed row. */
struct item row_item(struct source *source, const struct slice *cells);

/* Rows filed under their key. Their bytes wait in a spool. Zero is empty. */
struct groups {
    struct spool rows;         /* `previous_row` is an offset here plus 1, or 0 for a key's first */
    struct number_map numbers; /* from the key's hash, counted from 1 */
    uint64_t *last_rows;
    size_t count, capacity;
    uint64_t *chain;
    size_t chain_capacity;
    struct buffer merged, encoded;
};

/* Returns the key's number, which is the old `count` if the key is new. */
size_t groups_open(struct groups *groups, struct slice key);
bool groups_find(const struct groups *groups, struct slice key, size_t *number);
bool groups_add(struct groups *groups, size_t number, const struct item *row, struct error *err);
bool groups_has_rows(const struct groups *groups, size_t number);
/* Hands on a key's rows in their order: merged into one item if the tier's value takes many rows,
 * where one bad row spoils the whole. Otherwise rows whose values differ become one bad row. */
bool groups_emit(struct groups *groups, size_t number, struct source *source, item_handler *handler,
                 void *context, struct error *err);
void groups_forget_rows(struct groups *groups);
void groups_clear(struct groups *groups);
void groups_free(struct groups *groups);

/* One statement whose rows become items. Set the first four; the rest is zero. */
struct row_read {
    struct source *source;
    item_handler *handler;          /* may not wait, except in row_read_emit */
    void (*restart)(void *context); /* comes before each attempt; may be NULL */
    void *context;
    struct pg_query query;
    struct groups groups; /* the rows of a tier whose values take many */
};

/* Returns the read's query, for the caller to start. */
struct pg_query *row_read_query(struct row_read *read, enum pg_mode mode, const char *sql);
/* Once the query is done, hands on the keys that have many rows. */
bool row_read_emit(struct row_read *read, struct error *err);
void row_read_free(struct row_read *read); /* cancels the query if it runs */
