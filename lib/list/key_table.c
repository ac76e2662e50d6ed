#include "list/key_table.h"

#include <csv.h>
#include <strings.h>

enum { LINES_ABOVE_HEADER = 10, NO_COLUMN = -1, TWO_COLUMNS = -2 };

struct key_table {
    const struct key_list *list;
    struct selection *selection;
    const struct template *key;
    struct csv_parser parser;
    bool has_header;
    struct place first_place; /* of the first line with text */
    struct shown first_line;
    long columns[TEMPLATE_MAX_NAMES], header_cells;
    /* The row that is being read. */
    struct place place;
    size_t size;
    long cells, filled_cells;
    bool complete;
    struct buffer values[TEMPLATE_MAX_NAMES];
};

static void start_parser(struct csv_parser *parser, unsigned char options, char delimiter) {
    csv_init(parser, options);
    csv_set_delim(parser, (unsigned char)delimiter);
}

struct key_table *key_table_create(const struct key_list *list, struct selection *selection) {
    struct key_table *table = allocate(1, sizeof *table);
    table->list = list;
    table->selection = selection;
    table->key = &list->tier->key;
    return table;
}

void key_table_free(struct key_table *table) {
    if (table == NULL)
        return;
    if (table->has_header)
        csv_free(&table->parser);
    for (size_t i = 0; i < LENGTH(table->values); i++)
        buffer_free(&table->values[i]);
    free(table);
}

static void on_header_cell(void *data, size_t length, void *context) {
    struct key_table *table = context;
    const struct slice cell = slice_trim((struct slice){length > 0 ? data : "", length});
    for (size_t i = 0; i < table->key->name_count; i++)
        if (cell.length == strlen(table->key->names[i]) &&
            strncasecmp(cell.data, table->key->names[i], cell.length) == 0)
            table->columns[i] = table->columns[i] == NO_COLUMN ? table->header_cells : TWO_COLUMNS;
    table->header_cells++;
}

static bool is_header(struct key_table *table, struct slice line, char delimiter) {
    table->header_cells = 0;
    for (size_t i = 0; i < table->key->name_count; i++)
        table->columns[i] = NO_COLUMN;
    struct csv_parser parser;
    start_parser(&parser, 0, delimiter);
    csv_parse(&parser, line.data, line.length, on_header_cell, NULL, table);
    csv_fini(&parser, on_header_cell, NULL, table);
    csv_free(&parser);
    for (size_t i = 0; i < table->key->name_count; i++)
        if (table->columns[i] == NO_COLUMN)
            return false;
    return true;
}

static bool no_header(const struct key_table *table, struct error *err) {
    error_set(err, ERROR_PLAN, "expected a header with a column for each placeholder of %s, got %s",
              table->key->text, table->first_line.text);
    error_hint(err, "a list with no header goes in a .txt file");
    return failure_at(err, table->first_place);
}

/* The delimiter is the one that makes a line name every placeholder. Titles may stand above it. */
static bool seek_header(struct key_table *table, struct slice line, struct place place,
                        struct error *err) {
    if (table->first_place.line == 0) {
        table->first_place = place;
        table->first_line = show_quoted(line);
    }
    for (const char *delimiter = ",;\t"; *delimiter != '\0'; delimiter++) {
        if (!is_header(table, line, *delimiter))
            continue;

        for (size_t i = 0; i < table->key->name_count; i++) {
            if (table->columns[i] == TWO_COLUMNS) {
                error_set(err, ERROR_PLAN, "the header has two columns named %s",
                          table->key->names[i]);
                return failure_at(err, place);
            }
        }
        table->has_header = true;
        start_parser(&table->parser, CSV_STRICT | CSV_STRICT_FINI, *delimiter);
        return true;
    }
    return place.line < table->first_place.line + LINES_ABOVE_HEADER || no_header(table, err);
}

static void on_cell(void *data, size_t length, void *context) {
    struct key_table *table = context;
    const struct slice cell = slice_trim((struct slice){length > 0 ? data : "", length});
    for (size_t i = 0; i < table->key->name_count; i++)
        if (table->columns[i] == table->cells)
            buffer_add(&table->values[i], cell);
    table->cells++;
    if (cell.length > 0)
        table->filled_cells = table->cells;
}

static void on_row_end(int terminator, void *context) {
    (void)terminator;
    ((struct key_table *)context)->complete = true;
}

static bool take_row(const struct key_table *table, struct error *err) {
    if (table->filled_cells == 0)
        return true;
    if (table->filled_cells > table->header_cells) {
        problems_note(
            table->list->problems, table->place,
            "the row has %ld cells and the header %ld; quote a cell that holds the delimiter",
            table->filled_cells, table->header_cells);
        return true;
    }
    struct slice values[TEMPLATE_MAX_NAMES] = {0};
    for (size_t i = 0; i < table->key->name_count; i++)
        values[i] = buffer_slice(&table->values[i]);
    return selection_take_record(table->selection, values, table->place, err);
}

static bool bad_quote(const struct key_table *table, struct error *err) {
    error_set(err, ERROR_PLAN, "a quote is not closed, or stands inside a cell that is not quoted");
    return failure_at(err, table->place);
}

/* "#,id" is a header, and "# id" a comment. Spreadsheets do not quote "#1 seller" or "#N/A", so
 * in a first column that is no part of the key, such a cell begins a row. */
static bool is_comment(struct key_table *table, struct slice text) {
    if (text.data[0] != '#' || (text.length > 1 && strchr(",;\t", text.data[1]) != NULL))
        return false;
    bool begins_row = table->has_header && text.length > 1 && text.data[1] != ' ' &&
                      memchr(text.data, csv_get_delim(&table->parser), text.length) != NULL;
    for (size_t i = 0; i < table->key->name_count; i++)
        begins_row &= table->columns[i] != 0;
    return !begins_row;
}

bool key_table_feed(struct key_table *table, struct slice line, struct place place,
                    struct error *err) {
    if (table->size == 0) { /* not inside a quoted cell */
        const struct slice text = slice_trim(line);
        if (text.length == 0 || is_comment(table, text))
            return true;
        if (!table->has_header)
            return seek_header(table, line, place, err);
        table->place = place;
    }
    table->size += line.length + 1;
    if (table->size > KEY_LIST_LINE_LIMIT + 1 ||
        csv_parse(&table->parser, line.data, line.length, on_cell, on_row_end, table) !=
            line.length ||
        csv_parse(&table->parser, "\n", 1, on_cell, on_row_end, table) != 1)
        return bad_quote(table, err);
    if (!table->complete)
        return true;
    const bool ok = take_row(table, err);
    table->size = 0;
    table->cells = table->filled_cells = 0;
    table->complete = false;
    for (size_t i = 0; i < table->key->name_count; i++)
        table->values[i].length = 0;
    return ok;
}

bool key_table_finish(struct key_table *table, struct error *err) {
    if (!table->has_header)
        return table->first_place.line == 0 || no_header(table, err);
    return table->size == 0 || bad_quote(table, err);
}
