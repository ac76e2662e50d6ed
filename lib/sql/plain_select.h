/* Recognizes a statement that picks rows of one table, each by its own columns alone. */
#pragma once

#include "sql/lexer.h"

struct plain_select {
    struct slice table;  /* as it is written, inside the statement */
    struct arrays names; /* what its condition takes for columns; lower case unless quoted */
};

/* Whether `sql` is SELECT ... FROM one name, with at most a WHERE and an ORDER BY that compare
 * names with constants. The catalog has yet to show that the select list and `names` are columns.
 * Free `names` in either case. */
bool plain_select_read(const char *sql, struct plain_select *select);
