/* The forms of a hot-key file that go by lines: text with an entry a line, and the logs, sitemaps
 * and feeds whose lines go to a pattern. */
#include "list/forms.h"

#include <ctype.h>

struct text_reader {
    const struct list_file *file;
    struct buffer unquoted;
    bool has_entry;
    /* Comments such as #sale, which may have been meant as entries. */
    uint64_t doubtful_comments;
    uint32_t first_doubtful_line;
    struct shown first_doubtful;
};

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
    for (const char *delimiter = ",;\t"; *delimiter != '\0'; delimiter++) {
        if (memchr(line.data, *delimiter, line.length) == NULL)
            continue;
        for (struct slice rest = line; rest.length > 0;) {
            const struct slice cell = slice_trim(slice_split(&rest, *delimiter));
            for (size_t i = 0; i < key->name_count; i++)
                if (slice_equal_any_case(cell, key->names[i]))
                    return true;
        }
    }
    return false;
}

/* Read by lines, such a file would give its brackets, tags or whole rows as entries. */
static bool check_form(const struct template *key, struct slice line, bool is_first,
                       struct place place, struct error *err) {
    if (is_first && opens_json(line))
        error_set(err, ERROR_PLAN,
                  "the file is JSON: name it .json, or .jsonl if each line is one value");
    else if (is_first && is_header(key, line))
        error_set(err, ERROR_PLAN, "the file is a table: name it .csv or .tsv, or set columns");
    else if (is_markup(line))
        error_set(err, ERROR_PLAN,
                  "the file is XML or HTML: export it as CSV, or take entries from it by pattern");
    else
        return true;
    error_hint(err, "if %s is an entry, put it in double quotes", show_quoted(line).text);
    return failure_at(err, place);
}

static void note_comment(struct text_reader *reader, struct slice line, struct place place) {
    if (line.length < 2 || line.data[1] == '#' || holds(line, " ") || holds(line, "\t") ||
        (ispunct((unsigned char)line.data[1]) != 0))
        return;
    if (reader->doubtful_comments++ == 0) {
        reader->first_doubtful_line = place.line;
        reader->first_doubtful = show_quoted(line);
    }
}

static bool is_number(struct slice line) {
    return slice_take_digits(&line, SIZE_MAX).length > 0 && line.length == 0;
}

static bool take_line(struct text_reader *reader, struct slice line, struct place place,
                      struct error *err) {
    if (reader->has_entry && is_number(line)) /* the usual line, which needs none of the checks */
        return selection_take_text(reader->file->selection, line, place, err);
    if (!lines_check_text(&reader->file->lines, line, err))
        return false;
    line = slice_trim(line);
    if (line.length == 0)
        return true;
    if (line.data[0] == '#') {
        note_comment(reader, line, place);
        return true;
    }
    const bool is_first = !reader->has_entry;
    reader->has_entry = true;
    if (line.data[0] != '"') {
        line = without_comment(line);
        return check_form(&reader->file->list->tier->key, line, is_first, place, err) &&
               selection_take_text(reader->file->selection, line, place, err);
    }
    reader->unquoted.length = 0;
    if (text_unquote(&line, &reader->unquoted) && without_comment(slice_trim(line)).length == 0)
        return selection_take_text(reader->file->selection, buffer_slice(&reader->unquoted), place,
                                   err);
    error_set(err, ERROR_PLAN, "a line that begins with a quote must be one quoted entry");
    return key_list_note(reader->file->list, place, err);
}

bool key_text_read(struct list_file *file, struct error *err) {
    struct text_reader reader = {.file = file};
    struct lines *lines = &file->lines;
    struct slice line;
    bool ok = true;
    while (ok && (ok = lines_next(lines, &line, err)) && line.data != NULL &&
           file->list->problems->total < PROBLEMS_KEPT)
        ok = file->fields->count > 0 ? take_line(&reader, line, lines->place, err)
             : key_log_has_line(file, line)
                 ? key_log_take_line(file, line, lines->place, err)
                 : selection_take_text(file->selection, line, lines->place, err);
    if (ok && reader.doubtful_comments > 0)
        key_list_warn(file->list,
                      "%s:%u: %s is read as a comment (%s like it); if it is an entry, put it in "
                      "double quotes",
                      lines->place.file, reader.first_doubtful_line, reader.first_doubtful.text,
                      show_counted(reader.doubtful_comments, "line").text);
    buffer_free(&reader.unquoted);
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

bool key_log_has_line(const struct list_file *file, struct slice line) {
    return file->log.is_known ||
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

static bool take_header(struct list_file *file, struct slice names, struct place place,
                        struct error *err) {
    file->log = (struct log_header){true, {find_column(names, "cs(referer) cs(referrer)")}};
    file->lines.long_lines = LONG_LINES_PASS;
    for (size_t i = 0; i < file->fields->count; i++) {
        file->log.columns[i] = find_column(names, file->fields->names[i]);
        if (file->log.columns[i] != SIZE_MAX)
            continue;
        error_set(err, ERROR_PLAN, "the log has no field %s, only %s", file->fields->names[i],
                  show_quoted(names).text);
        return failure_at(err, place);
    }
    return true;
}

bool key_log_take_line(struct list_file *file, struct slice line, struct place place,
                       struct error *err) {
    line = slice_trim(line);
    if (slice_starts(line, HEADER_MARK))
        return take_header(file, slice_trim(slice_from(line, HEADER_MARK.length)), place, err);
    if (line.length == 0 || line.data[0] == '#')
        return true;
    if (file->fields->count == 0) { /* the pattern sees all but the referrer */
        const struct slice referrer = cell_at(line, file->log.columns[0]);
        const size_t start = referrer.length > 0 ? (size_t)(referrer.data - line.data) : 0;
        buffer_set(&file->scratch, line);
        memset(file->scratch.data + start, '-', referrer.length);
        return selection_take_text(file->selection, buffer_slice(&file->scratch), place, err);
    }
    struct slice cells[RECORD_MAX_FIELDS];
    for (size_t i = 0; i < file->fields->count; i++) {
        cells[i] = cell_at(line, file->log.columns[i]);
        if (i < file->fields->entry_count &&
            (cells[i].length == 0 || slice_equal(cells[i], LITERAL("-"))))
            return true;
    }
    return selection_take_record(file->selection, cells, place, err);
}

/* Gives a pattern the lines of a sitemap or a feed. Such a file may be one line of any length, so
 * a line also ends with each of its records. */

static bool ends_with(const struct buffer *line, struct slice end) {
    return line->length >= end.length &&
           slice_equal(slice_from(buffer_slice(line), line->length - end.length), end);
}

static bool ends_record(const struct buffer *line) {
    return ends_with(line, LITERAL("</url>")) || ends_with(line, LITERAL("</item>")) ||
           ends_with(line, LITERAL("</entry>"));
}

static bool take_xml_line(struct list_file *file, struct place place, struct error *err) {
    const struct slice line = buffer_slice(&file->scratch);
    file->scratch.length = 0;
    file->lines.passed += line.length > KEY_LIST_LINE_LIMIT;
    return line.length == 0 || line.length > KEY_LIST_LINE_LIMIT ||
           selection_take_text(file->selection, line, place, err);
}

bool key_xml_read(struct list_file *file, struct error *err) {
    const bool keeps_entities = strstr(file->list->tier->hot_keys.pattern, "amp;") != NULL;
    struct buffer *line = &file->scratch;
    struct place place = {file->lines.place.file, 1, 0};
    SCOPED(buffer) block = {0};
    do {
        block.length = 0;
        if (!lines_read_block(&file->lines, &block, err))
            return failure_at(err, place);
        for (size_t i = 0; i < block.length; i++) {
            const char byte = block.data[i];
            if (line->length > 2 * (size_t)KEY_LIST_LINE_LIMIT) /* only its end still matters */
                buffer_drop_front(line, KEY_LIST_LINE_LIMIT);
            buffer_add_char(line, byte);
            if (byte == ';' && !keeps_entities && ends_with(line, LITERAL("&amp;")))
                line->length -= strlen("amp;");
            if ((byte == '\n' || byte == '\r' || (byte == '>' && ends_record(line))) &&
                !take_xml_line(file, place, err))
                return false;
            place.line += byte == '\n';
        }
    } while (block.length > 0);
    return take_xml_line(file, place, err);
}
