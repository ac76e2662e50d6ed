/* Aligned columns for a terminal. Cells may hold any bytes; they are made printable. */
#pragma once

#include "base/text.h"

#include <stdio.h>

/* Set `alignment`, which has an l or an r for each column, and perhaps `is_optional`. */
struct table {
    const char *alignment;
    bool is_optional; /* it is left out if it has only its heading */
    const char **cells;
    size_t count, capacity;
    struct arena arena;
};

/* Cells fill the table row by row. */
void table_add_all(struct table *table, const char *const *texts);
#define TABLE_ROW(table, ...) table_add_all((table), (const char *const[]){__VA_ARGS__, NULL})
/* Prints it after a blank line, with its first row as the heading, and frees it. */
void table_print(struct table *table, FILE *out);

/* One line, made printable. */
void print_line(FILE *out, const char *format, ...) PRINTF_LIKE(2);
