#include "list/table_rows.h"

struct slice table_cell(const struct table_row *row, size_t column) {
    if (column >= row->width)
        return LITERAL("");
    const size_t start = column > 0 ? row->ends[column - 1] : 0;
    return (struct slice){row->text.data + start, row->ends[column] - start};
}

bool table_rows_equal(const struct table_row *a, const struct table_row *b) {
    for (size_t i = 0; i < MAX(a->width, b->width); i++)
        if (!slice_equal(table_cell(a, i), table_cell(b, i)))
            return false;
    return true;
}

void table_row_free(struct table_row *row) {
    buffer_free(&row->text);
    free(row->ends);
}

static bool read_next(struct table_rows *rows, struct error *err) {
    struct slice text;
    if (!lines_next(rows->lines, &text, err))
        return false;
    rows->next = (struct table_line){text, rows->lines->ending, rows->lines->place};
    return text.data == NULL || lines_check_text(rows->lines, text, err);
}

bool table_rows_open(struct table_rows *rows, struct lines *lines, struct error *err) {
    *rows = (struct table_rows){.lines = lines};
    csv_init(&rows->parser, 0);
    return read_next(rows, err);
}

bool table_rows_advance(struct table_rows *rows, struct error *err) {
    rows->line = rows->next;
    if (rows->line.text.data == NULL)
        return true;
    buffer_set(&rows->line_text, rows->line.text);
    buffer_add(&rows->line_text, rows->line.ending);
    const struct slice copy = buffer_slice(&rows->line_text);
    rows->line.text.data = copy.data;
    rows->line.ending = slice_from(copy, rows->line.text.length);
    return read_next(rows, err);
}

static void on_cell(void *data, size_t length, void *context) {
    struct table_row *row = ((struct table_rows *)context)->row;
    const struct slice cell = slice_trim((struct slice){length > 0 ? data : "", length});
    buffer_add(&row->text, cell);
    APPEND(row->ends, row->count, row->capacity, row->text.length);
    if (cell.length > 0)
        row->width = row->count;
}

static void on_row_end(int terminator, void *context) {
    (void)terminator;
    ((struct table_rows *)context)->is_complete = true;
}

enum quoting { QUOTES_STRICT, QUOTES_FORGIVEN, QUOTES_ARE_TEXT };

static void begin_row(struct table_rows *rows, char delimiter, enum quoting quoting,
                      struct table_row *row) {
    csv_set_opts(&rows->parser, quoting == QUOTES_STRICT ? CSV_STRICT : 0);
    csv_fini(&rows->parser, NULL, NULL, NULL);
    csv_set_delim(&rows->parser, (unsigned char)delimiter);
    csv_set_quote(&rows->parser, quoting == QUOTES_ARE_TEXT ? '\0' : '"');
    row->place = rows->line.place;
    row->text.length = row->count = row->width = 0;
    rows->row = row;
    rows->is_complete = false;
}

static bool parse(struct table_rows *rows, struct slice text) {
    return csv_parse(&rows->parser, text.data, text.length, on_cell, on_row_end, rows) ==
           text.length;
}

/* The line's own ending is passed on, since it may be part of a quoted cell. */
static bool parse_line(struct table_rows *rows) {
    return parse(rows, rows->line.text) &&
           parse(rows, rows->line.ending.length > 0 ? rows->line.ending : LITERAL("\n"));
}

static void split_line(struct table_rows *rows, char delimiter, enum quoting quoting,
                       struct table_row *row) {
    begin_row(rows, delimiter, quoting, row);
    parse(rows, rows->line.text);
    csv_fini(&rows->parser, on_cell, NULL, rows);
}

void table_rows_glance(struct table_rows *rows, char delimiter, struct table_row *row) {
    split_line(rows, delimiter, QUOTES_FORGIVEN, row);
}

static bool has_tabs_for(struct slice line, size_t width) {
    size_t cells = 1;
    for (size_t i = 0; i < line.length; i++)
        cells += line.data[i] == '\t';
    return cells >= width;
}

static bool refuse_quote(const struct table_row *row, const char *fault, struct error *err) {
    error_set(err, ERROR_PLAN, "%s", fault);
    error_hint(err, "put the whole cell in quotes and double those in it, as in \"27\"\" screen\"");
    return failure_at(err, row->place);
}

bool table_rows_read(struct table_rows *rows, char delimiter, size_t width, struct table_row *row,
                     struct error *err) {
    begin_row(rows, delimiter, QUOTES_STRICT, row);
    const bool is_sound = parse_line(rows);
    if (is_sound && rows->is_complete)
        return true;
    /* Spreadsheets quote a TSV cell, and most other tools do not. A quote is text if it breaks the
     * rules, or if it is left open between two lines that are each a whole row. */
    const bool may_be_text = delimiter == '\t' && has_tabs_for(rows->line.text, width);
    if (may_be_text && (!is_sound || rows->next.text.data == NULL ||
                        (width > 1 && has_tabs_for(rows->next.text, width)))) {
        split_line(rows, delimiter, QUOTES_ARE_TEXT, row);
        return true;
    }
    if (!is_sound)
        return refuse_quote(row, "a quote stands inside a cell, and is not doubled", err);
    for (size_t size = rows->line.text.length; !rows->is_complete;) {
        if (!table_rows_advance(rows, err))
            return false;
        if (rows->line.text.data == NULL)
            return refuse_quote(row, "a quote is not closed, or the file is cut off", err);
        size += rows->line.text.length + 1;
        if (size > rows->lines->limit || (may_be_text && has_tabs_for(rows->line.text, width)) ||
            !parse_line(rows))
            return refuse_quote(row, "a quote is not closed", err);
    }
    return true;
}

void table_rows_close(struct table_rows *rows) {
    csv_free(&rows->parser);
    buffer_free(&rows->line_text);
}
