#include "list/key_table.h"

#include "base/log.h"
#include "list/list_files.h"
#include "list/table_header.h"

#include <ctype.h>

enum { LINES_ABOVE_HEADER = 30 };

struct table {
    const struct key_list *list;
    struct selection *selection;
    const struct record_fields *fields;
    struct table_rows rows;
    struct table_header header;
    struct table_row row;
    char delimiters[5]; /* to try, in order */
    bool has_header, follows_blank, is_in_another;
    /* The line above the header that names the most fields, for when none names all. */
    struct place nearest_place;
    struct shown nearest;
    const char *absent_field;
    size_t nearest_found, lines_above;
    struct place doubtful_heading; /* the row before, if it followed a blank and had no number */
    bool warned_of_comment, warned_of_number, warned_of_heading;
};

static void warn(struct place place, struct slice text, const char *what) {
    log_line(LOG_WARNING, "%s:%u: %s %s", place.file, place.line, show_quoted(text).text, what);
}

static void warn_once(bool *warned, struct place place, struct slice text, const char *what) {
    if (!*warned)
        warn(place, text, what);
    *warned = true;
}

static bool refuse_headless(const struct table *table, struct error *err) {
    error_set(err, ERROR_PLAN, "expected a header with a column named %s, got %s",
              table->absent_field, table->nearest.text);
    error_hint(err, "hot_keys.columns, from and rank_by name the columns; cells are divided by a "
                    "comma, semicolon, tab or bar; a list with no header goes in a .txt file");
    return failure_at(err, table->nearest_place);
}

static void note_nearest(struct table *table, size_t found, const size_t *columns) {
    /* Of two lines that name as many, the one with more cells is less likely a title. */
    const size_t score = found * KEY_LIST_LINE_LIMIT + table->row.width;
    if (table->nearest_place.line > 0 && score <= table->nearest_found)
        return;
    table->nearest_found = score;
    table->nearest_place = table->rows.line.place;
    table->nearest = show_quoted(table->rows.line.text);
    for (size_t i = table->fields->count; i-- > 0;)
        if (columns[i] == table->row.width)
            table->absent_field = table->fields->names[i];
}

/* The delimiter that makes the line name every field, or NUL. Leaves the line's cells in `row`. */
static char header_delimiter(struct table *table) {
    for (const char *delimiter = table->delimiters; *delimiter != '\0'; delimiter++) {
        size_t columns[RECORD_MAX_FIELDS];
        table_rows_glance(&table->rows, *delimiter, &table->row);
        const size_t found = table_find_fields(&table->row, table->fields, columns);
        if (found == table->fields->count)
            return *delimiter;
        note_nearest(table, found, columns);
    }
    return '\0';
}

static bool take_header(struct table *table, char delimiter, struct error *err) {
    struct table_header *header = &table->header;
    header->delimiter = delimiter;
    table->has_header = true;
    table->follows_blank = false;
    if (!table_rows_read(&table->rows, delimiter, table->row.count, &header->row, err))
        return false;
    table_find_fields(&header->row, table->fields, header->columns);
    return table_header_check(header, table->fields, err);
}

static bool seek_header(struct table *table, struct slice text, struct error *err) {
    if (text.length == 5 && slice_starts(text, LITERAL("sep="))) { /* Excel's own way to say it */
        table->delimiters[0] = text.data[4];
        table->delimiters[1] = '\0';
        return true;
    }
    const char delimiter = header_delimiter(table);
    if (delimiter != '\0')
        return take_header(table, delimiter, err);
    return ++table->lines_above <= LINES_ABOVE_HEADER || refuse_headless(table, err);
}

/* "#,id" is a header, and "# id" a comment. Spreadsheets do not quote "#1 seller" or "#N/A", so
 * in a first column that is no part of the key, such a cell begins a row. */
static bool is_comment(struct table *table, struct slice text) {
    if (text.data[0] != '#' || (text.length > 1 && strchr(",;\t", text.data[1]) != NULL))
        return false;
    if (!table->has_header || text.length == 1 || text.data[1] == ' ')
        return true;
    bool begins_entry = false;
    for (size_t i = 0; i < table->header.entry_fields; i++)
        begins_entry |= table->header.columns[i] == 0;
    if (begins_entry && !table->is_in_another && !ispunct((unsigned char)text.data[1]))
        warn_once(&table->warned_of_comment, table->rows.line.place, text,
                  "is read as a comment; if it is a row, put its first cell in double quotes");
    return begins_entry || memchr(text.data, table->header.delimiter, text.length) == NULL;
}

/* A spreadsheet shows 1001 as 1,001 and a long id as 1.23457E+15, and saves what it shows. */
static bool is_formatted_number(struct slice cell) {
    for (size_t i = 0; i < cell.length; i++)
        if (!isdigit((unsigned char)cell.data[i]) && strchr(",.E+", cell.data[i]) == NULL)
            return false;
    return cell.length > 4 &&
           (cell.data[cell.length - 4] == ',' || memmem(cell.data, cell.length, "E+", 2) != NULL);
}

static bool is_blank(const struct table *table, struct slice line) {
    for (size_t i = 0; i < line.length; i++)
        if (line.data[i] != table->header.delimiter && line.data[i] != ' ')
            return false;
    return true;
}

/* A total stands at a table's top or foot. Elsewhere, Total is an id like any other. */
static bool is_total(const struct table *table) {
    const struct table_header *header = &table->header;
    const bool is_at_top = header->rows == 0 && (table->fields->count > header->entry_fields ||
                                                 table->row.width > header->row.count);
    return (is_at_top || (header->rows > 1 && is_blank(table, table->rows.next.text))) &&
           table_may_be_total(header, &table->row);
}

static bool check_width(const struct table *table, struct error *err) {
    const struct table_header *header = &table->header;
    const struct table_row *row = &table->row;
    if (row->width > header->row.count)
        return failure(err, ERROR_PLAN,
                       "the row has %zu cells and the header %zu; quote a cell that holds the "
                       "delimiter",
                       row->width, header->row.count);
    if (row->count >= header->row.width || header->has_short_row ||
        table->rows.next.text.data != NULL)
        return true;
    if (table->rows.line.ending.length > 0) {
        warn(row->place, table->rows.line.text,
             "is the last row and has fewer cells than the header, so it may be cut off");
        return true;
    }
    error_set(err, ERROR_PLAN, "the last row is cut off: it has %s and the header %zu",
              show_counted(row->count, "cell").text, header->row.width);
    return failure_hint(err, "export the file again, or complete or delete that row");
}

static bool take_row(struct table *table, struct error *err) {
    struct table_header *header = &table->header;
    const struct table_row *row = &table->row;
    if (is_total(table)) {
        log_line(LOG_INFO, "%s:%u: passed over a total row", row->place.file, row->place.line);
        return true;
    }
    if (!check_width(table, err))
        return key_list_note(table->list, row->place, err);
    if (table->doubtful_heading.line > 0 && (table_numbers(row) & ~header->with_numbers) != 0)
        warn_once(&table->warned_of_heading, table->doubtful_heading, table->rows.line.text,
                  "follows this row, which may head a second table; both are read as entries");
    const bool is_doubtful = table->follows_blank && header->rows > 0 && table_numbers(row) == 0;
    table->doubtful_heading = is_doubtful ? row->place : (struct place){0};
    table->follows_blank = false;
    table_header_watch(header, row);

    struct slice cells[RECORD_MAX_FIELDS];
    for (size_t i = 0; i < table->fields->count; i++) {
        cells[i] = table_cell(row, header->columns[i]);
        if (i < header->entry_fields && is_formatted_number(cells[i]))
            warn_once(&table->warned_of_number, row->place, cells[i],
                      "looks like a number that a spreadsheet formatted; if so, format the column "
                      "as text and export it again");
    }
    return selection_take_record(table->selection, cells, row->place, err);
}

/* A title such as "Report,ID" names the field too. The line is the real header if it names every
 * field, and either cannot be a row below that title or is set apart from it. */
static char better_delimiter(struct table *table) {
    const struct table_header *header = &table->header;
    const char delimiter = header_delimiter(table);
    if (delimiter == '\0' || table_numbers(&table->row) != 0 ||
        table_rows_equal(&table->row, &header->row))
        return '\0';
    if (table->row.width > header->row.width || table_numbers(&header->row) != 0 ||
        (table->follows_blank && header->rows == 0))
        return delimiter;
    if (header->rows == 0)
        warn(table->row.place, table->rows.line.text,
             "is read as a row; if it is the header, delete the title above it");
    return '\0';
}

static bool refuse_second_header(const struct table *table, struct error *err) {
    error_set(err, ERROR_PLAN, "both this line and line %u look like the header",
              table->header.row.place.line);
    error_hint(err, "delete the title above the table, or the second table");
    return failure_at(err, table->rows.line.place);
}

static bool take_line(struct table *table, struct error *err) {
    struct table_header *header = &table->header;
    const struct slice text = slice_trim(table->rows.line.text);
    table->follows_blank |= text.length == 0;
    const bool is_fence = slice_equal(text, LITERAL("```")); /* of a table pasted from Markdown */
    if (text.length == 0 || is_fence || is_comment(table, text))
        return true;
    if (!table->has_header)
        return seek_header(table, text, err);
    if (table->is_in_another) { /* until the header comes again, in exports joined with cat */
        table_rows_glance(&table->rows, header->delimiter, &table->row);
        table->is_in_another = !table_rows_equal(&table->row, &header->row);
        return true;
    }
    char delimiter = '\0';
    /* A title may name one field by chance. A line that names several and has rows is a header. */
    if (header->rows < (table->fields->count == 1 ? LINES_ABOVE_HEADER : 1))
        delimiter = better_delimiter(table);
    if (delimiter != '\0')
        return header->rows == 0 ? take_header(table, delimiter, err)
                                 : refuse_second_header(table, err);
    if (!table_rows_read(&table->rows, header->delimiter, header->row.width, &table->row, err))
        return false;
    table->follows_blank |= table->row.width == 0;
    if (table->row.width == 0 ||
        (header->row.width > 1 && table_rows_equal(&table->row, &header->row)))
        return true;
    table->is_in_another = table->follows_blank && table_begins_another(header, &table->row);
    if (!table->is_in_another)
        return take_row(table, err);
    warn(table->row.place, table->rows.line.text, "begins a second table, which is left out");
    return true;
}

bool key_table_read(const struct key_list *list, struct selection *selection, struct lines *lines,
                    struct error *err) {
    struct table table = {.list = list,
                          .selection = selection,
                          .fields = selection_fields(selection),
                          .header.entry_fields =
                              list->tier->hot_keys.from != NULL ? 1 : list->tier->key.name_count};
    memcpy(table.delimiters, list_form_of(lines->place.file) == LIST_TSV ? "\t,;|" : ",;\t|",
           sizeof table.delimiters);
    bool ok = table_rows_open(&table.rows, lines, err);
    while (ok && (ok = table_rows_advance(&table.rows, err)) && table.rows.line.text.data != NULL &&
           list->problems->total < PROBLEMS_KEPT)
        ok = take_line(&table, err);
    ok = ok && (table.has_header || table.lines_above == 0 || refuse_headless(&table, err));
    table_rows_close(&table.rows);
    table_row_free(&table.header.row);
    table_row_free(&table.row);
    return ok;
}
