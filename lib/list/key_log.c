/* Logs in the W3C form, whose #Fields: line names the cells of the lines below it. */
#include "list/forms.h"

#define HEADER_MARK LITERAL("#Fields:")

static bool is_header(struct slice line) {
    return slice_starts(line, HEADER_MARK) && slice_find(line, LITERAL("cs-")) != NULL &&
           slice_find(line, LITERAL(",")) == NULL;
}

bool key_log_has_line(const struct list_file *file, struct slice line) {
    return file->log.is_known || is_header(line);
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
