/* Finds the conditions that the cached rows of a table meet and its other rows do not, such as
 * `published` or `tenant_id = 7`. A condition that is too narrow costs misses, and a missing one
 * publishes hidden rows, so a doubt is settled for the condition. */
#pragma once

#include "base/number_map.h"
#include "commands/learn/tables.h"
#include "value/rule.h"

/* What is asked of each row. Each column has a test, which is true, false or NULL. Before it stands
 * the column's own text, if that could be a status, a tenant or an amount. After it, a number has a
 * test for each unit in which it could be a time. */
struct trait {
    const struct column *column;
    const char *name; /* the column's, as SQL */
    const char *sql;
    const char *if_true, *if_false; /* NULL unless it is a test */
    const char *if_lasting;         /* for a time: `if_true`, and still so after the TTL */
    uint64_t scale;                 /* for a number as a time: its units in a second */
    bool is_id, is_amount,
        is_serial;   /* the text is an id, a number that is none, or the row's id */
    bool names_list; /* the text is a part of a list's key */
    bool is_secret;  /* so only a hash of the text is read */
    bool takes_one_value, has_too_many;

    struct number_map by_hash; /* to a value's index + 1 */
    struct trait_value {
        struct slice text;
        double number;           /* NAN if it is none */
        uint64_t cached, others; /* the rows that have it, of those that were last counted */
    } * values;
    size_t value_count, capacity;
};

/* Set the first six, and call conditions_begin. */
struct conditions {
    const struct readable_table *table;
    struct postgres *pg;
    bool is_for_lists, reads_all_rows;
    struct names *found; /* gets each condition, in `kept` */
    struct arena *kept;

    struct trait *traits;
    size_t trait_count;
    const char *selection; /* the traits' SQL, each after a comma */
    uint64_t cached_rows;
    struct gap_row {
        uint32_t *values; /* for each trait */
        bool is_cached;
    } * rows;
    size_t row_count, capacity;
    struct arena arena;
};

/* `is_in_key` has an element for each column. A row that is valid until some time must outlast
 * `ttl` seconds. */
void conditions_begin(struct conditions *conditions, const bool *is_in_key, uint64_t ttl);
/* Takes the cells of `selection` for a row that the application has cached. */
void conditions_note_cached(struct conditions *conditions, const struct slice *cells);
/* Counts the table's other rows, or those of a sample, and finds the conditions on columns that
 * have few values. The traits then forget their values. */
bool conditions_find(struct conditions *conditions, struct error *err);
void conditions_free(struct conditions *conditions);

/* Adds the value if it is new. */
uint32_t trait_index_of(struct trait *trait, struct slice text, struct arena *arena);
/* The condition that the trait's column has one of `texts`, or is NULL if `takes_null`. */
const char *trait_comparison(const struct trait *trait, const struct names *texts, bool takes_null,
                             struct arena *arena);
/* FROM, for about `rows` rows of the table. A view gives all, and so does `reads_all_rows`. */
const char *sql_sample(struct conditions *conditions, int rows);
const char *sql_literal(const char *text, enum column_type type, struct arena *arena);

/* gaps.c */

enum { GAPS_ROWS = 20000 }; /* of each kind, which is enough */

/* Takes the cells of `selection` for a row that meets the conditions so far: a cached one, or one
 * to compare those with. */
void gaps_note(struct conditions *study, const struct slice *cells, bool is_cached);
/* Notes a sample of the table's rows that meet them. */
bool gaps_sample(struct conditions *study, struct error *err);
/* Finds a few more conditions, each of which leaves a group out. Returns the name of a column with
 * a gap that none of them closes, or NULL. */
const char *gaps_close(struct conditions *study);
