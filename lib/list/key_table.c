/* The CSV and TSV forms of a hot-key list. Finds a table's header, and tells the rows below it from
 * a total row and from another table. */
#include "base/log.h"
#include "list/forms.h"

#include <csv.h>
#include <ctype.h>

/* A set of columns has a bit for each of the first WATCHED_COLUMNS. */
enum { WATCHED_COLUMNS = 64, LINES_ABOVE_HEADER = 30 };

/* Zero is an empty row. Cells have no quotes, and no spaces around them. */
struct table_row {
    struct buffer text;
    size_t *ends; /* of each cell, in `text` */
    size_t count, capacity;
    size_t width;     /* up to the last cell that is not empty */
    uint64_t numbers; /* the set of columns that hold one */
    bool is_complete;
};

struct list_table {
    struct list_reader *reader;
    struct csv_parser parser;
    struct slice line, next; /* the data of `next` is NULL at the end of the file */
    struct buffer whole;     /* holds `line`, and a line ending */
    bool lacks_ending;       /* in the file */
    struct table_row header, row;

    char delimiters[5]; /* to try, in order */
    size_t lines_above;
    /* The line that names the most fields, for when none names all. */
    struct near_header {
        size_t score;
        const char *absent_field;
        struct place place;
        struct shown text;
    } nearest;

    char delimiter; /* NUL until the header is found */
    uint32_t header_line;
    uint64_t entry_columns;
    uint64_t rows, with_numbers, with_words; /* what lay below the header so far */
    bool has_short_row, follows_blank, is_in_another;
    uint32_t doubtful_heading; /* the row before, if it followed a blank and had no number */
};

static uint64_t bit_of(size_t column) {
    return column < WATCHED_COLUMNS ? UINT64_C(1) << column : 0;
}

/* A cell past the row's end is empty. */
static struct slice cell_at(const struct table_row *row, size_t column) {
    if (column >= row->width)
        return LITERAL("");
    const size_t start = column > 0 ? row->ends[column - 1] : 0;
    return (struct slice){row->text.data + start, row->ends[column] - start};
}

static size_t find_column(const struct table_row *row, const char *name, size_t from) {
    while (from < row->width && !slice_equal_any_case(cell_at(row, from), name))
        from++;
    return from;
}

static bool repeats_header(const struct list_table *table) {
    for (size_t i = 0; i < MAX(table->row.width, table->header.width); i++)
        if (!slice_equal(cell_at(&table->row, i), cell_at(&table->header, i)))
            return false;
    return true;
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

/* Those of the columns `among` that hold text, apart from what exports write for no number. */
static uint64_t words_in(const struct table_row *row, uint64_t among) {
    uint64_t columns = 0;
    for (size_t i = 0; i < row->width; i++)
        if ((among & ~row->numbers & bit_of(i)) != 0 && !count_is_absent(cell_at(row, i)))
            columns |= bit_of(i);
    return columns;
}

static void on_cell(void *data, size_t length, void *context) {
    struct table_row *row = context;
    const struct slice cell = slice_trim((struct slice){length > 0 ? data : "", length});
    row->numbers |= is_number(cell) ? bit_of(row->count) : 0;
    buffer_add(&row->text, cell);
    APPEND(row->ends, row->count, row->capacity, row->text.length);
    if (cell.length > 0)
        row->width = row->count;
}

static void on_row_end(int terminator, void *context) {
    (void)terminator;
    ((struct table_row *)context)->is_complete = true;
}

/* Moves `line` and `next` on. The line's own ending is kept, as it may be part of a quoted cell. */
static bool advance(struct list_table *table, struct error *err) {
    const struct slice ending = table->reader->lines.ending;
    table->lacks_ending = ending.length == 0;
    buffer_set(&table->whole, table->next);
    buffer_add(&table->whole, table->lacks_ending ? LITERAL("\n") : ending);
    table->line = (struct slice){table->whole.data, table->next.length};
    const struct place place = table->reader->lines.place;
    if (!list_next_line(table->reader, &table->next, err) || !check_is_text(table->next, err))
        return false;
    table->reader->place = place;
    return true;
}

/* Adds the line to the row. False if a quote breaks the rules. */
static bool parse_line(struct list_table *table, struct table_row *row) {
    return csv_parse(&table->parser, table->whole.data, table->whole.length, on_cell, on_row_end,
                     row) == table->whole.length;
}

/* Only with strict quotes can a row go on after its line, or fail. */
enum quoting { QUOTES_STRICT, QUOTES_FORGIVEN, QUOTES_ARE_TEXT };

static bool begin_row(struct list_table *table, char delimiter, enum quoting quoting,
                      struct table_row *row) {
    csv_set_opts(&table->parser, quoting == QUOTES_STRICT ? CSV_STRICT : 0);
    csv_fini(&table->parser, NULL, NULL, NULL);
    csv_set_delim(&table->parser, (unsigned char)delimiter);
    csv_set_quote(&table->parser, quoting == QUOTES_ARE_TEXT ? '\0' : '"');
    row->text.length = row->count = row->width = row->numbers = 0;
    row->is_complete = false;
    return parse_line(table, row) &&
           (quoting == QUOTES_STRICT || csv_fini(&table->parser, on_cell, NULL, row) == 0);
}

static bool has_tabs_for(struct slice line, size_t width) {
    return slice_count(line, '\t') + 1 >= width;
}

/* Reads the row that begins at `line`, and leaves `line` at its end. `width` is the header's. */
static bool read_row(struct list_table *table, size_t width, struct table_row *row,
                     struct error *err) {
    const struct place place = table->reader->place;
    const bool is_sound = begin_row(table, table->delimiter, QUOTES_STRICT, row);
    if (is_sound && row->is_complete)
        return true;
    /* Spreadsheets quote a TSV cell, and most other tools do not. A quote is text if it breaks the
     * rules, or if it is left open between two lines that are each a whole row. */
    const bool may_be_text = table->delimiter == '\t' && has_tabs_for(table->line, width);
    if (may_be_text &&
        (!is_sound || table->next.data == NULL || (width > 1 && has_tabs_for(table->next, width))))
        return begin_row(table, '\t', QUOTES_ARE_TEXT, row);
    const char *fault = is_sound ? NULL : "stands inside a cell, and is not doubled";
    for (size_t size = table->line.length; fault == NULL && !row->is_complete;) {
        size += table->next.length + 1;
        if (table->next.data == NULL)
            fault = "is not closed, or the file is cut off";
        else if (!advance(table, err))
            return false;
        else if (size > KEY_LIST_LINE_LIMIT || (may_be_text && has_tabs_for(table->line, width)) ||
                 !parse_line(table, row))
            fault = "is not closed";
    }
    table->reader->place = place;
    if (fault == NULL)
        return true;
    error_set(err, ERROR_PLAN, "a quote %s", fault);
    return failure_hint(
        err, "put the whole cell in quotes and double those in it, as in \"27\"\" screen\"");
}

/* The delimiter that makes the line name every field, or NUL. Leaves the line's cells in `row`. */
static char header_delimiter(struct list_table *table) {
    const struct list_reader *reader = table->reader;
    for (const char *delimiter = table->delimiters; *delimiter != '\0'; delimiter++) {
        begin_row(table, *delimiter, QUOTES_FORGIVEN, &table->row);
        /* Of two lines that name as many, the one with more cells is less likely a title. */
        size_t score = 1 + table->row.width;
        const char *absent = NULL;
        for (size_t i = reader->field_count; i-- > 0;)
            if (find_column(&table->row, reader->fields[i], 0) < table->row.width)
                score += KEY_LIST_LINE_LIMIT;
            else
                absent = reader->fields[i];
        if (absent == NULL)
            return *delimiter;
        if (score > table->nearest.score)
            table->nearest =
                (struct near_header){score, absent, reader->place, show_quoted(table->line)};
    }
    return '\0';
}

static bool refuse_headless(const struct list_table *table, struct error *err) {
    table->reader->place = table->nearest.place;
    error_set(err, ERROR_PLAN, "expected a header with a column named %s, got %s",
              table->nearest.absent_field, table->nearest.text.text);
    return failure_hint(
        err, "hot_keys.columns, from and rank_by name the columns; cells are divided by "
             "a comma, semicolon, tab or bar; a list with no header goes in a .txt file");
}

static bool take_header(struct list_table *table, char delimiter, struct error *err) {
    struct list_reader *reader = table->reader;
    struct table_row *header = &table->header;
    table->delimiter = delimiter;
    table->header_line = reader->place.line;
    table->follows_blank = false;
    table->entry_columns = 0;
    if (!read_row(table, table->row.count, header, err))
        return false;
    for (size_t i = 0; i < reader->field_count; i++) {
        reader->columns[i] = find_column(header, reader->fields[i], 0);
        table->entry_columns |= i < reader->entry_fields ? bit_of(reader->columns[i]) : 0;
        if (find_column(header, reader->fields[i], reader->columns[i] + 1) < header->width) {
            error_set(err, ERROR_PLAN, "the header has two columns named %s", reader->fields[i]);
            return failure_hint(err, "rename or delete one of them");
        }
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

/* A title such as "Report,ID" names the field too. The line is the real header if it names every
 * field, and either cannot be a row below that title or is set apart from it. */
static char better_delimiter(struct list_table *table) {
    /* A title may name one field by chance. A line that names several and has rows is a header. */
    if (table->rows >= (table->reader->field_count == 1 ? LINES_ABOVE_HEADER : 1))
        return '\0';
    const char delimiter = header_delimiter(table);
    if (delimiter == '\0' || table->row.numbers != 0 || repeats_header(table))
        return '\0';
    if (table->row.width > table->header.width || table->header.numbers != 0 ||
        (table->follows_blank && table->rows == 0))
        return delimiter;
    if (table->rows == 0)
        list_doubt(table->reader,
                   "%s is read as a row; if it is the header, delete the title above it",
                   show_quoted(table->line).text);
    return '\0';
}

/* "#,id" is a header, and "# id" a comment. Spreadsheets do not quote "#1 seller" or "#N/A", so
 * in a first column that is no part of the key, such a cell begins a row. */
static bool is_comment(struct list_table *table, struct slice text) {
    if (text.data[0] != '#' || (text.length > 1 && strchr(",;\t", text.data[1]) != NULL))
        return false;
    if (table->delimiter == '\0' || text.length == 1 || text.data[1] == ' ')
        return true;
    const bool begins_entry = (table->entry_columns & bit_of(0)) != 0;
    if (begins_entry && !table->is_in_another && !ispunct((unsigned char)text.data[1]))
        list_doubt(table->reader,
                   "%s is read as a comment; if it is a row, put its first cell in double quotes",
                   show_quoted(text).text);
    return begins_entry || memchr(text.data, table->delimiter, text.length) == NULL;
}

/* A spreadsheet shows 1001 as 1,001 and a long id as 1.23457E+15, and saves what it shows. */
static bool is_formatted_number(struct slice cell) {
    for (size_t i = 0; i < cell.length; i++)
        if (!isdigit((unsigned char)cell.data[i]) && strchr(",.E+", cell.data[i]) == NULL)
            return false;
    return cell.length > 4 &&
           (cell.data[cell.length - 4] == ',' || slice_find(cell, LITERAL("E+")) != NULL);
}

/* For the first row after a blank one: whether it cannot be a row of this table, but can be the
 * heading of another. */
static bool begins_another(const struct list_table *table) {
    const struct table_row *row = &table->row;
    if (table->rows == 0 || row->width < 2 || row->numbers != 0)
        return false;
    /* A text id may follow ids that were all digits, so the entry's own columns prove less. */
    const uint64_t turned = words_in(row, table->with_numbers & ~table->with_words);
    return row->width > table->header.count || (turned & ~table->entry_columns) != 0 ||
           (turned != 0 && row->count < table->header.width && !table->has_short_row);
}

static bool is_last_row(const struct list_table *table) {
    FOR_EACH (byte, table->next.data, table->next.length)
        if (*byte != table->delimiter && *byte != ' ')
            return false;
    return true;
}

/* A total has counts, and a label such as Total or nothing in the entry's place. It stands at a
 * table's top or foot. Elsewhere, Total is an id like any other. */
static bool is_total(const struct list_table *table) {
    const struct list_reader *reader = table->reader;
    const struct table_row *row = &table->row;
    const bool may_lead =
        reader->field_count > reader->entry_fields || row->width > table->header.count;
    if (table->rows == 0 ? !may_lead : table->rows == 1 || !is_last_row(table))
        return false;
    for (size_t i = 0; i < reader->entry_fields; i++) {
        const struct slice cell = cell_at(row, reader->columns[i]);
        if (cell.length > 0 && !(isupper((unsigned char)cell.data[0]) && is_total_label(cell)))
            return false;
    }
    uint64_t labels = 0;
    for (size_t i = 0; i < row->width; i++)
        labels |= is_total_label(cell_at(row, i)) ? bit_of(i) : 0;
    return row->numbers != 0 && words_in(row, ~labels) == 0;
}

static bool check_width(const struct list_table *table, struct error *err) {
    const struct table_row *row = &table->row, *header = &table->header;
    if (row->width > header->count)
        return failure(err, ERROR_PLAN,
                       "the row has %zu cells and the header %zu; quote a cell that holds the "
                       "delimiter",
                       row->width, header->count);
    if (row->count >= header->width || table->has_short_row || table->next.data != NULL)
        return true;
    if (!table->lacks_ending) {
        list_doubt(table->reader,
                   "%s is the last row and has fewer cells than the header, so it may be cut off",
                   show_quoted(table->line).text);
        return true;
    }
    error_set(err, ERROR_PLAN, "the last row is cut off: it has %s and the header %zu",
              show_counted(row->count, "cell").text, header->width);
    return failure_hint(err, "export the file again, or complete or delete that row");
}

static bool take_row(struct list_table *table, struct error *err) {
    struct list_reader *reader = table->reader;
    const struct table_row *row = &table->row;
    if (is_total(table)) {
        log_line(LOG_INFO, "%s:%u: passed over a total row", reader->place.file,
                 reader->place.line);
        return true;
    }
    if (!check_width(table, err))
        return key_list_note(reader->list, reader->place, err);
    if (table->doubtful_heading > 0 && (row->numbers & ~table->with_numbers) != 0)
        list_doubt(reader, "line %u may head a second table; it and this row are read as entries",
                   table->doubtful_heading);
    const bool is_doubtful = table->follows_blank && table->rows > 0 && row->numbers == 0;
    table->doubtful_heading = is_doubtful ? reader->place.line : 0;
    table->follows_blank = false;
    table->rows++;
    table->has_short_row |= row->count < table->header.width;
    table->with_numbers |= row->numbers;
    table->with_words |= words_in(row, ~table->with_words);

    struct slice cells[RECORD_MAX_FIELDS];
    for (size_t i = 0; i < reader->field_count; i++) {
        cells[i] = cell_at(row, reader->columns[i]);
        if (i < reader->entry_fields && is_formatted_number(cells[i]))
            list_doubt(reader,
                       "\"%.*s\" looks like a number that a spreadsheet formatted; if so, format "
                       "the column as text and export it again",
                       (int)cells[i].length, cells[i].data);
    }
    return selection_take_row(reader->selection, cells, err);
}

static bool take_line(struct list_table *table, struct error *err) {
    if (table->delimiter == '\0' && key_log_has_line(table->reader, table->line))
        return key_log_take_line(table->reader, table->line, err);
    const struct slice text = slice_trim(table->line);
    table->follows_blank |= text.length == 0;
    const bool is_fence = slice_equal(text, LITERAL("```")); /* of a table pasted from Markdown */
    if (text.length == 0 || is_fence || is_comment(table, text))
        return true;
    if (table->delimiter == '\0')
        return seek_header(table, text, err);
    if (table->is_in_another) { /* until the header comes again, in exports joined with cat */
        begin_row(table, table->delimiter, QUOTES_FORGIVEN, &table->row);
        table->is_in_another = !repeats_header(table);
        return true;
    }
    const char delimiter = better_delimiter(table);
    if (delimiter != '\0' && table->rows == 0)
        return take_header(table, delimiter, err);
    if (delimiter != '\0') {
        error_set(err, ERROR_PLAN, "both this line and line %u look like the header",
                  table->header_line);
        return failure_hint(err, "delete the title above the table, or the second table");
    }
    if (!read_row(table, table->header.width, &table->row, err))
        return false;
    table->follows_blank |= table->row.width == 0;
    if (table->row.width == 0 || (table->header.width > 1 && repeats_header(table)))
        return true;
    table->is_in_another = table->follows_blank && begins_another(table);
    if (!table->is_in_another)
        return take_row(table, err);
    list_doubt(table->reader, "%s begins a second table, which is left out",
               show_quoted(table->line).text);
    return true;
}

bool key_table_read(struct list_reader *reader, struct error *err) {
    struct list_table table = {.reader = reader};
    memcpy(table.delimiters, list_has_extension(reader, "tsv") ? "\t,;|" : ",;\t|",
           sizeof table.delimiters);
    csv_init(&table.parser, 0);
    bool ok = advance(&table, err);
    while (ok && table.next.data != NULL)
        ok = advance(&table, err) && take_line(&table, err);
    csv_free(&table.parser);
    buffer_free(&table.whole);
    buffer_free(&table.header.text);
    buffer_free(&table.row.text);
    free(table.header.ends);
    free(table.row.ends);
    return ok && (table.delimiter != '\0' || reader->is_w3c_log || table.lines_above == 0 ||
                  refuse_headless(&table, err));
}
