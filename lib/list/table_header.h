/* Finds a table's header, and tells the rows below it from a total row and from another table. */
#pragma once

#include "list/selection.h"
#include "list/table_rows.h"

/* Only so many columns are watched for what they hold. */
enum { WATCHED_COLUMNS = 64 };

struct table_header {
    struct table_row row;
    char delimiter;
    size_t columns[RECORD_MAX_FIELDS]; /* of each field */
    size_t entry_fields;               /* the first fields, which are all but that of rank_by */
    /* What the rows below it have held. The sets have a bit for each column. */
    uint64_t rows, with_numbers, with_words;
    bool has_short_row;
};

/* Sets `columns`, and returns how many of the fields the row names, in any letter case. */
size_t table_find_fields(const struct table_row *row, const struct record_fields *fields,
                         size_t *columns);
/* Fails if the header names a field twice. */
bool table_header_check(const struct table_header *header, const struct record_fields *fields,
                        struct error *err);
/* The columns in which the row has a number. */
uint64_t table_numbers(const struct table_row *row);
void table_header_watch(struct table_header *header, const struct table_row *row);

/* For the first row after a blank one: whether it cannot be a row of this table, but can be the
 * heading of another. */
bool table_begins_another(const struct table_header *header, const struct table_row *row);
/* Whether the row has counts, and a label such as Total or nothing in the entry's place. */
bool table_may_be_total(const struct table_header *header, const struct table_row *row);
