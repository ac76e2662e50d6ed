/* Splits the lines of a CSV or TSV file into rows of cells, with one line of lookahead. */
#pragma once

#include "base/lines.h"

#include <csv.h>

/* Zero is an empty row. Cells have no quotes, and no spaces around them. */
struct table_row {
    struct place place;
    struct buffer text;
    size_t *ends; /* of each cell, in `text` */
    size_t count, capacity;
    size_t width; /* up to the last cell that is not empty */
};

/* A cell past the row's end is empty. */
struct slice table_cell(const struct table_row *row, size_t column);

struct table_line {
    struct slice text; /* its data is NULL at the end of the file */
    struct slice ending;
    struct place place;
};

struct table_rows {
    struct lines *lines;
    struct table_line line, next;
    struct buffer line_text;
    struct csv_parser parser;
    struct table_row *row; /* that the parser fills */
    bool is_complete;
};

bool table_rows_equal(const struct table_row *a, const struct table_row *b);
void table_row_free(struct table_row *row);
bool table_rows_open(struct table_rows *rows, struct lines *lines, struct error *err);
/* Moves `line` and `next` on by a line. */
bool table_rows_advance(struct table_rows *rows, struct error *err);

/* Splits `line` alone and forgives its quotes, to see what kind of line it is. */
void table_rows_glance(struct table_rows *rows, char delimiter, struct table_row *row);

/* Reads the row that begins at `line`, and leaves `line` at its end. `width` is the header's. */
bool table_rows_read(struct table_rows *rows, char delimiter, size_t width, struct table_row *row,
                     struct error *err);

void table_rows_close(struct table_rows *rows);
