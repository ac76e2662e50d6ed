/* The forms of a hot-key file that go by lines: text with an entry a line, and the logs, sitemaps
 * and feeds whose lines go to a pattern. */
#include "list/forms.h"

#include <ctype.h>

static struct slice without_comment(struct slice line) {
    for (size_t i = 0; i < line.length; i++)
        if (line.data[i] == '#' && (i == 0 || line.data[i - 1] == ' ' || line.data[i - 1] == '\t'))
            return slice_trim((struct slice){line.data, i});
    return line;
}

static bool holds(struct slice text, const char *part) {
    return slice_find(text, slice_of(part)) != NULL;
}

/* {user1}:cart, [draft] and the range [1,5) are entries. */
static bool opens_json(struct slice line) {
    if (line.data[0] != '[' && line.data[0] != '{')
        return false;
    const struct slice rest = slice_trim(slice_from(line, 1));
    if (rest.length == 0 || rest.data[0] == '"')
        return true;
    const char last = line.data[line.length - 1];
    return line.data[0] == '[' &&
           (rest.data[0] == '{' || rest.data[0] == ']' || rest.data[0] == '\'' ||
            (isdigit((unsigned char)rest.data[0]) && holds(rest, ",") &&
             (last == ']' || last == ',')));
}

/* <unk> and <1234@example.com> are entries. */
static bool is_markup(struct slice line) {
    return slice_accept(&line, '<') &&
           (slice_starts(line, LITERAL("?xml")) || slice_starts(line, LITERAL("!")) ||
            holds(line, "</") || holds(line, "\"/>") || holds(line, "\" />"));
}

/* Whether the line has several cells, of which one is the name of a placeholder. */
static bool is_header(const struct template *key, struct slice line) {
    for (const char *delimiter = ",;\t"; *delimiter != '\0'; delimiter++)
        FOR_EACH_PART (cell, line, *delimiter)
            FOR_EACH (name, key->names, key->name_count)
                if (cell.length < line.length && slice_equal_any_case(slice_trim(cell), *name))
                    return true;
    return false;
}

/* Read by lines, such a file would give its brackets, tags or whole rows as entries. */
static bool check_form(const struct template *key, struct slice line, bool is_first,
                       struct error *err) {
    const char *form =
        is_first && opens_json(line) ? "JSON: name it .json, or .jsonl if each line is one value"
        : is_first && is_header(key, line) ? "a table: name it .csv or .tsv, or set columns"
        : is_markup(line) ? "XML or HTML: export it as CSV, or take entries from it by pattern"
                          : NULL;
    if (form == NULL)
        return true;
    error_set(err, ERROR_PLAN, "the file is %s", form);
    return failure_hint(err, "if %s is an entry, put it in double quotes", show_quoted(line).text);
}

bool check_is_text(struct slice line, struct error *err) {
    if (line.length == 0 || memchr(line.data, '\0', line.length) == NULL)
        return true;
    error_set(err, ERROR_PLAN, "the line holds NUL bytes, so the file is damaged or no text");
    return failure_hint(err, "if it is UTF-16, set encoding: UTF-16 in hot_keys");
}

static bool take_line(struct list_reader *reader, struct slice line, bool *has_entry,
                      struct error *err) {
    if (*has_entry && slice_is_digits(line)) /* the usual line, which needs none of the checks */
        return selection_take_text(reader->selection, line, err);
    if (!check_is_text(line, err))
        return false;
    line = slice_trim(line);
    if (line.length > 1 && line.data[0] == '#' && !ispunct((unsigned char)line.data[1]) &&
        !holds(line, " ") && !holds(line, "\t"))
        list_doubt(reader, "%s is read as a comment; if it is an entry, put it in double quotes",
                   show_quoted(line).text);
    if (line.length == 0 || line.data[0] == '#')
        return true;
    const bool is_first = !*has_entry;
    *has_entry = true;
    if (line.data[0] != '"') {
        line = without_comment(line);
        return check_form(&reader->list->tier->key, line, is_first, err) &&
               selection_take_text(reader->selection, line, err);
    }
    reader->scratch.length = 0;
    if (text_unquote(&line, &reader->scratch) && without_comment(slice_trim(line)).length == 0)
        return selection_take_text(reader->selection, buffer_slice(&reader->scratch), err);
    error_set(err, ERROR_PLAN, "a line that begins with a quote must be one quoted entry");
    return key_list_note(reader->list, reader->place, err);
}

bool key_text_read(struct list_reader *reader, struct error *err) {
    bool ok = true, has_entry = false;
    for (struct slice line; ok && (ok = list_next_line(reader, &line, err)) && line.data != NULL;)
        ok = reader->field_count > 0          ? take_line(reader, line, &has_entry, err)
             : key_log_has_line(reader, line) ? key_log_take_line(reader, line, err)
                                              : selection_take_text(reader->selection, line, err);
    return ok;
}

void key_list_add_line(struct buffer *out, struct slice key) {
    const size_t start = out->length;
    text_add_printable(out, key);
    if (out->length - start != key.length || key.length == 0 || key.data[0] == '"' ||
        slice_starts(key, LITERAL("\xef\xbb\xbf")) || /* it would pass for a BOM */
        opens_json(key) || is_markup(key) ||
        without_comment(slice_trim(key)).length != key.length) {
        out->length = start;
        text_add_quoted(out, key);
    }
    buffer_add_char(out, '\n');
}

/* Logs in the W3C form, whose #Fields: line names the cells of the lines below it. */

#define HEADER_MARK LITERAL("#Fields:")

bool key_log_has_line(const struct list_reader *reader, struct slice line) {
    return reader->is_w3c_log ||
           (slice_starts(line, HEADER_MARK) && holds(line, "cs-") && !holds(line, ","));
}

static char delimiter_of(struct slice line) {
    return memchr(line.data, '\t', line.length) != NULL ? '\t' : ' ';
}

/* The number of the first cell that is one of `names`, or SIZE_MAX. */
static size_t find_column(struct slice header, const char *names) {
    const char delimiter = delimiter_of(header);
    for (size_t column = 0; header.length > 0;) {
        const struct slice cell = slice_split(&header, delimiter);
        if (slice_is_among(cell, names))
            return column;
        column += cell.length > 0;
    }
    return SIZE_MAX;
}

static struct slice cell_at(struct slice line, size_t column) {
    const char delimiter = delimiter_of(line);
    for (; column > 0 && line.length > 0; column--)
        slice_split(&line, delimiter);
    return slice_split(&line, delimiter);
}

static bool take_header(struct list_reader *reader, struct slice names, struct error *err) {
    reader->is_w3c_log = true;
    reader->lines.long_lines = LONG_LINES_PASS;
    reader->columns[0] = find_column(names, "cs(referer) cs(referrer)");
    for (size_t i = 0; i < reader->field_count; i++)
        if ((reader->columns[i] = find_column(names, reader->fields[i])) == SIZE_MAX)
            return failure(err, ERROR_PLAN, "the log has no field %s, only %s", reader->fields[i],
                           show_quoted(names).text);
    return true;
}

bool key_log_take_line(struct list_reader *reader, struct slice line, struct error *err) {
    line = slice_trim(line);
    if (slice_starts(line, HEADER_MARK))
        return take_header(reader, slice_trim(slice_from(line, HEADER_MARK.length)), err);
    if (line.length == 0 || line.data[0] == '#')
        return true;
    if (reader->field_count == 0) { /* the pattern sees all but the referrer */
        const struct slice referrer = cell_at(line, reader->columns[0]);
        buffer_set(&reader->scratch, line);
        memset(reader->scratch.data + (referrer.data - line.data), '-', referrer.length);
        return selection_take_text(reader->selection, buffer_slice(&reader->scratch), err);
    }
    struct slice cells[RECORD_MAX_FIELDS];
    for (size_t i = 0; i < reader->field_count; i++) {
        cells[i] = cell_at(line, reader->columns[i]);
        if (i < reader->entry_fields &&
            (cells[i].length == 0 || slice_equal(cells[i], LITERAL("-"))))
            return true;
    }
    return selection_take_row(reader->selection, cells, err);
}

/* Gives a pattern the lines of a sitemap or a feed. Such a file may be one line of any length, so
 * a line also ends with each of its records. */

static bool ends_record(struct slice line) {
    return slice_ends(line, LITERAL("</url>")) || slice_ends(line, LITERAL("</item>")) ||
           slice_ends(line, LITERAL("</entry>"));
}

static bool take_xml_line(struct list_reader *reader, struct error *err) {
    const struct slice line = buffer_slice(&reader->scratch);
    reader->scratch.length = 0;
    reader->lines.passed += line.length > KEY_LIST_LINE_LIMIT;
    return line.length == 0 || line.length > KEY_LIST_LINE_LIMIT ||
           selection_take_text(reader->selection, line, err);
}

bool key_xml_read(struct list_reader *reader, struct error *err) {
    const bool keeps_entities = strstr(reader->list->tier->hot_keys.pattern, "amp;") != NULL;
    struct buffer *line = &reader->scratch;
    SCOPED(buffer) block = {0};
    for (reader->place.line = 1; lines_read_block(&reader->lines, &block, err); block.length = 0) {
        if (block.length == 0)
            return take_xml_line(reader, err);
        for (size_t i = 0; i < block.length; i++) {
            const char byte = block.data[i];
            if (line->length > 2 * (size_t)KEY_LIST_LINE_LIMIT) /* only its end still matters */
                buffer_drop_front(line, KEY_LIST_LINE_LIMIT);
            buffer_add_char(line, byte);
            if (byte == ';' && !keeps_entities && slice_ends(buffer_slice(line), LITERAL("&amp;")))
                line->length -= strlen("amp;");
            if ((byte == '\n' || byte == '\r' ||
                 (byte == '>' && ends_record(buffer_slice(line)))) &&
                !take_xml_line(reader, err))
                return false;
            reader->place.line += byte == '\n';
        }
    }
    return false;
}
