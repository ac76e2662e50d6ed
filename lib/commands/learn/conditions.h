/* Finds the conditions that the cached rows of a table meet and its other rows do not, such as
 * `published` or `tenant_id = 7`. A condition that is too narrow costs misses, and a missing one
 * publishes hidden rows, so a doubt is settled for the condition. */
#pragma once

#include "commands/learn/tables.h"
#include "value/rule.h"

enum { TRAIT_MOST_VALUES = 32, MOST_TRAITS_A_COLUMN = 5 };

/* What is asked of each row. Each column has a test, which is true, false or NULL. Before it stands
 * the column's own text, if that could be a status, a tenant or an amount. After it, a number has a
 * test for each unit in which it could be a time. */
struct trait {
    size_t column;
    const char *sql;
    const char *if_true, *if_false; /* NULL unless it is a test */
    const char *if_lasting;         /* for a time: `if_true`, and still so after the TTL */
    uint64_t scale;                 /* for a number as a time: its units in a second */
    bool is_amount, is_serial;      /* the text is a number that is no id, or the row's id */
    bool names_list;                /* the text is a part of a list's key */
    bool is_secret;                 /* so only a hash of the text is read */
    size_t most_values;
    bool has_too_many;
    struct trait_value {
        struct slice text;
        uint64_t cached, in_table;
    } values[TRAIT_MOST_VALUES];
    size_t value_count;
};

struct conditions {
    const struct readable_table *table;
    struct arena *arena;
    struct trait *traits;
    size_t trait_count;
    uint64_t cached_rows;
    bool is_for_lists;
};

/* `is_in_key` has an element for each column. A row that is valid until some time must outlast
 * `ttl` seconds. */
struct conditions conditions_begin(const struct readable_table *table, const bool *is_in_key,
                                   bool is_for_lists, uint64_t ttl, struct arena *arena);
/* Adds `trait_count` expressions to a SELECT list, each after a comma. */
void conditions_add_selection(const struct conditions *conditions, struct buffer *sql);
/* Takes the cells of those expressions for a row that the application has cached. */
void conditions_note_cached(struct conditions *conditions, const struct slice *cells);
/* Counts the table's other rows, or those of a sample, and adds each condition to `found`, which
 * needs room for one a trait. */
bool conditions_find(struct conditions *conditions, struct postgres *pg, bool reads_all_rows,
                     struct names *found, struct error *err);

/* Adds the condition that the trait's column has one of these texts, of which one may be NULL. */
void trait_add_comparison(struct buffer *sql, const struct readable_table *table,
                          const struct trait *trait, const struct slice *texts, size_t count);
/* Adds FROM for about `rows` rows of a table, or for all if that is 0. A view gives all. */
void sql_add_sample(struct buffer *sql, const struct readable_table *table, int rows);
/* Adds `text` as an SQL literal for a column of that type. */
void sql_add_literal(struct buffer *sql, struct slice text, enum column_type type);
