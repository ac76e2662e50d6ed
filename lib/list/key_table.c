/* The CSV and TSV forms of a hot-key list. Finds a table's header, and tells the rows below it from
 * a total row and from another table. */
#include "base/lines.h"
#include "base/log.h"
#include "list/forms.h"

#include <csv.h>
#include <ctype.h>

/* First the lines are split into rows of cells, with one line of lookahead. */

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

struct slice table_cell(const struct table_row *row, size_t column) {
    if (column >= row->width)
        return LITERAL("");
    const size_t start = column > 0 ? row->ends[column - 1] : 0;
    return (struct slice){row->text.data + start, row->ends[column] - start};
}

static bool table_rows_equal(const struct table_row *a, const struct table_row *b) {
    for (size_t i = 0; i < MAX(a->width, b->width); i++)
        if (!slice_equal(table_cell(a, i), table_cell(b, i)))
            return false;
    return true;
}

static void table_row_free(struct table_row *row) {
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

static bool table_rows_open(struct table_rows *rows, struct lines *lines, struct error *err) {
    *rows = (struct table_rows){.lines = lines};
    csv_init(&rows->parser, 0);
    return read_next(rows, err);
}

/* Moves `line` and `next` on by a line. */
static bool table_rows_advance(struct table_rows *rows, struct error *err) {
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

/* Splits `line` alone and forgives its quotes, to see what kind of line it is. */
static void table_rows_glance(struct table_rows *rows, char delimiter, struct table_row *row) {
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

/* Reads the row that begins at `line`, and leaves `line` at its end. `width` is the header's. */
static bool table_rows_read(struct table_rows *rows, char delimiter, size_t width,
                            struct table_row *row, struct error *err) {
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

static void table_rows_close(struct table_rows *rows) {
    csv_free(&rows->parser);
    buffer_free(&rows->line_text);
}

/* Only so many columns are watched for what they hold. */
enum { WATCHED_COLUMNS = 64 };

struct table_header {
    struct table_row row;
    char delimiter;
    size_t columns[RECORD_MAX_FIELDS]; /* of each field */
    size_t entry_fields;               /* how many of them make the entry */
    /* What the rows below it have held. The sets have a bit for each column. */
    uint64_t rows, with_numbers, with_words;
    bool has_short_row;
};

static size_t find_column(const struct table_row *row, const char *name, size_t from) {
    while (from < row->width && !slice_equal_any_case(table_cell(row, from), name))
        from++;
    return from;
}

/* Sets `columns`, and returns how many of the fields the row names, in any letter case. */
static size_t table_find_fields(const struct table_row *row, const struct record_fields *fields,
                                size_t *columns) {
    size_t found = 0;
    for (size_t i = 0; i < fields->count; i++) {
        columns[i] = find_column(row, fields->names[i], 0);
        found += columns[i] < row->width;
    }
    return found;
}

static uint64_t bit_of(size_t column) {
    return column < WATCHED_COLUMNS ? UINT64_C(1) << column : 0;
}

/* Sums of money, shares, dates and times count too. */
static bool is_number(struct slice cell) {
    bool has_digit = false;
    for (size_t i = 0; i < cell.length; i++) {
        if (isalpha((unsigned char)cell.data[i]))
            return false;
        has_digit |= isdigit((unsigned char)cell.data[i]) != 0;
    }
    return has_digit;
}

/* Text, apart from what exports write where they have no number. */
static bool is_word(struct slice cell) {
    return !count_is_absent(cell) && !is_number(cell);
}

static uint64_t columns_where(const struct table_row *row, bool holds(struct slice)) {
    uint64_t columns = 0;
    for (size_t i = 0; i < MIN(row->width, WATCHED_COLUMNS); i++)
        columns |= holds(table_cell(row, i)) ? bit_of(i) : 0;
    return columns;
}

static void table_header_watch(struct table_header *header, const struct table_row *row) {
    header->rows++;
    header->has_short_row |= row->count < header->row.width;
    for (size_t i = 0; i < MIN(row->width, WATCHED_COLUMNS); i++) {
        if (is_number(table_cell(row, i)))
            header->with_numbers |= bit_of(i);
        else if ((header->with_words & bit_of(i)) == 0 && is_word(table_cell(row, i)))
            header->with_words |= bit_of(i);
    }
}

static uint64_t entry_columns(const struct table_header *header) {
    uint64_t columns = 0;
    for (size_t i = 0; i < header->entry_fields; i++)
        columns |= bit_of(header->columns[i]);
    return columns;
}

/* For the first row after a blank one: whether it cannot be a row of this table, but can be the
 * heading of another. */
static bool table_begins_another(const struct table_header *header, const struct table_row *row) {
    if (header->rows == 0 || row->width < 2 || columns_where(row, is_number) != 0)
        return false;
    /* A text id may follow ids that were all digits, so the entry's own columns prove less. */
    const uint64_t turned =
        header->with_numbers & ~header->with_words & columns_where(row, is_word);
    return row->width > header->row.count || (turned & ~entry_columns(header)) != 0 ||
           (turned != 0 && row->count < header->row.width && !header->has_short_row);
}

/* Whether the row has counts, and a label such as Total or nothing in the entry's place. */
static bool table_may_be_total(const struct table_header *header, const struct table_row *row) {
    for (size_t i = 0; i < header->entry_fields; i++) {
        const struct slice cell = table_cell(row, header->columns[i]);
        if (cell.length > 0 && !(isupper((unsigned char)cell.data[0]) && is_total_label(cell)))
            return false;
    }
    return columns_where(row, is_number) != 0 &&
           (columns_where(row, is_word) & ~columns_where(row, is_total_label)) == 0;
}

enum { LINES_ABOVE_HEADER = 30 };

struct list_table {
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

static void warn(const struct list_table *table, struct place place, struct slice text,
                 const char *what) {
    key_list_warn(table->list, "%s:%u: %s %s", place.file, place.line, show_quoted(text).text,
                  what);
}

static void warn_once(const struct list_table *table, bool *warned, struct place place,
                      struct slice text, const char *what) {
    if (!*warned)
        warn(table, place, text, what);
    *warned = true;
}

static bool refuse_headless(const struct list_table *table, struct error *err) {
    error_set(err, ERROR_PLAN, "expected a header with a column named %s, got %s",
              table->absent_field, table->nearest.text);
    error_hint(err, "hot_keys.columns, from and rank_by name the columns; cells are divided by a "
                    "comma, semicolon, tab or bar; a list with no header goes in a .txt file");
    return failure_at(err, table->nearest_place);
}

static void note_nearest(struct list_table *table, size_t found, const size_t *columns) {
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
static char header_delimiter(struct list_table *table) {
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

static bool take_header(struct list_table *table, char delimiter, struct error *err) {
    struct table_header *header = &table->header;
    header->delimiter = delimiter;
    table->has_header = true;
    table->follows_blank = false;
    if (!table_rows_read(&table->rows, delimiter, table->row.count, &header->row, err))
        return false;
    table_find_fields(&header->row, table->fields, header->columns);
    for (size_t i = 0; i < table->fields->count; i++) {
        const char *name = table->fields->names[i];
        if (find_column(&header->row, name, header->columns[i] + 1) >= header->row.width)
            continue;
        error_set(err, ERROR_PLAN, "the header has two columns named %s", name);
        error_hint(err, "rename or delete one of them");
        return failure_at(err, header->row.place);
    }
    return true;
}

static bool seek_header(struct list_table *table, struct slice text, struct error *err) {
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
static bool is_comment(struct list_table *table, struct slice text) {
    if (text.data[0] != '#' || (text.length > 1 && strchr(",;\t", text.data[1]) != NULL))
        return false;
    if (!table->has_header || text.length == 1 || text.data[1] == ' ')
        return true;
    const bool begins_entry = (entry_columns(&table->header) & bit_of(0)) != 0;
    if (begins_entry && !table->is_in_another && !ispunct((unsigned char)text.data[1]))
        warn_once(table, &table->warned_of_comment, table->rows.line.place, text,
                  "is read as a comment; if it is a row, put its first cell in double quotes");
    return begins_entry || memchr(text.data, table->header.delimiter, text.length) == NULL;
}

/* A spreadsheet shows 1001 as 1,001 and a long id as 1.23457E+15, and saves what it shows. */
static bool is_formatted_number(struct slice cell) {
    for (size_t i = 0; i < cell.length; i++)
        if (!isdigit((unsigned char)cell.data[i]) && strchr(",.E+", cell.data[i]) == NULL)
            return false;
    return cell.length > 4 &&
           (cell.data[cell.length - 4] == ',' || slice_find(cell, LITERAL("E+")) != NULL);
}

static bool is_blank(const struct list_table *table, struct slice line) {
    for (size_t i = 0; i < line.length; i++)
        if (line.data[i] != table->header.delimiter && line.data[i] != ' ')
            return false;
    return true;
}

/* A total stands at a table's top or foot. Elsewhere, Total is an id like any other. */
static bool is_total(const struct list_table *table) {
    const struct table_header *header = &table->header;
    const bool is_at_top = header->rows == 0 && (table->fields->count > header->entry_fields ||
                                                 table->row.width > header->row.count);
    return (is_at_top || (header->rows > 1 && is_blank(table, table->rows.next.text))) &&
           table_may_be_total(header, &table->row);
}

static bool check_width(const struct list_table *table, struct error *err) {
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
        warn(table, row->place, table->rows.line.text,
             "is the last row and has fewer cells than the header, so it may be cut off");
        return true;
    }
    error_set(err, ERROR_PLAN, "the last row is cut off: it has %s and the header %zu",
              show_counted(row->count, "cell").text, header->row.width);
    return failure_hint(err, "export the file again, or complete or delete that row");
}

static bool take_row(struct list_table *table, struct error *err) {
    struct table_header *header = &table->header;
    const struct table_row *row = &table->row;
    if (is_total(table)) {
        log_line(LOG_INFO, "%s:%u: passed over a total row", row->place.file, row->place.line);
        return true;
    }
    if (!check_width(table, err))
        return key_list_note(table->list, row->place, err);
    if (table->doubtful_heading.line > 0 &&
        (columns_where(row, is_number) & ~header->with_numbers) != 0)
        warn_once(table, &table->warned_of_heading, table->doubtful_heading, table->rows.line.text,
                  "follows this row, which may head a second table; both are read as entries");
    const bool is_doubtful =
        table->follows_blank && header->rows > 0 && columns_where(row, is_number) == 0;
    table->doubtful_heading = is_doubtful ? row->place : (struct place){0};
    table->follows_blank = false;
    table_header_watch(header, row);

    struct slice cells[RECORD_MAX_FIELDS];
    for (size_t i = 0; i < table->fields->count; i++) {
        cells[i] = table_cell(row, header->columns[i]);
        if (i < header->entry_fields && is_formatted_number(cells[i]))
            warn_once(table, &table->warned_of_number, row->place, cells[i],
                      "looks like a number that a spreadsheet formatted; if so, format the column "
                      "as text and export it again");
    }
    return selection_take_record(table->selection, cells, row->place, err);
}

/* A title such as "Report,ID" names the field too. The line is the real header if it names every
 * field, and either cannot be a row below that title or is set apart from it. */
static char better_delimiter(struct list_table *table) {
    const struct table_header *header = &table->header;
    const char delimiter = header_delimiter(table);
    if (delimiter == '\0' || columns_where(&table->row, is_number) != 0 ||
        table_rows_equal(&table->row, &header->row))
        return '\0';
    if (table->row.width > header->row.width || columns_where(&header->row, is_number) != 0 ||
        (table->follows_blank && header->rows == 0))
        return delimiter;
    if (header->rows == 0)
        warn(table, table->row.place, table->rows.line.text,
             "is read as a row; if it is the header, delete the title above it");
    return '\0';
}

static bool refuse_second_header(const struct list_table *table, struct error *err) {
    error_set(err, ERROR_PLAN, "both this line and line %u look like the header",
              table->header.row.place.line);
    error_hint(err, "delete the title above the table, or the second table");
    return failure_at(err, table->rows.line.place);
}

static bool take_line(struct list_table *table, struct error *err) {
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
    warn(table, table->row.place, table->rows.line.text,
         "begins a second table, which is left out");
    return true;
}

static bool read_table(struct list_file *file, const char *delimiters, struct error *err) {
    const struct key_list *list = file->list;
    struct list_table table = {list, file->selection, file->fields,
                               .header.entry_fields = file->fields->entry_count};
    memcpy(table.delimiters, delimiters, sizeof table.delimiters);
    bool ok = table_rows_open(&table.rows, &file->lines, err);
    while (ok && (ok = table_rows_advance(&table.rows, err)) && table.rows.line.text.data != NULL &&
           list->problems->total < PROBLEMS_KEPT)
        ok = !table.has_header && key_log_has_line(file, table.rows.line.text)
                 ? key_log_take_line(file, table.rows.line.text, table.rows.line.place, err)
                 : take_line(&table, err);
    ok = ok && (table.has_header || file->log.is_known || table.lines_above == 0 ||
                refuse_headless(&table, err));
    table_rows_close(&table.rows);
    table_row_free(&table.header.row);
    table_row_free(&table.row);
    return ok;
}

bool key_table_read_csv(struct list_file *file, struct error *err) {
    return read_table(file, ",;\t|", err);
}

bool key_table_read_tsv(struct list_file *file, struct error *err) {
    return read_table(file, "\t,;|", err);
}
