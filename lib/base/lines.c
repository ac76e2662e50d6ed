#include "base/lines.h"

#include "base/text.h"

bool lines_open(struct lines *lines, const char *path, size_t limit, struct error *err) {
    *lines = (struct lines){.place.file = path, .limit = limit};
    return input_open(&lines->input, path, err);
}

bool lines_open_text(struct lines *lines, const char *path, const char *encoding, size_t limit,
                     struct error *err) {
    *lines = (struct lines){.place.file = path, .limit = limit};
    return input_open_text(&lines->input, path, encoding, err);
}

void lines_tolerate_junk(struct lines *lines) {
    lines->long_lines = LONG_LINES_PASS;
    lines->input.tolerates_junk = true;
}

/* Where `byte` first stands between two offsets, or `to`. */
static size_t find(const struct buffer *text, char byte, size_t from, size_t to) {
    const char *found = from < to ? memchr(text->data + from, byte, to - from) : NULL;
    return found != NULL ? (size_t)(found - text->data) : to;
}

/* Makes room by dropping the lines that were read, and what the next one has past the limit. One
 * byte too many stays, to show that the line is too long. */
static bool read_on(struct lines *lines, size_t end, struct error *err) {
    struct buffer *text = &lines->text;
    const bool has_cr = end < text->length;
    text->length = MIN(end, lines->start + lines->limit + 1);
    if (has_cr)
        buffer_add_char(text, '\r');
    if (lines->start > 0)
        buffer_drop_front(text, lines->start);
    lines->start = 0;
    const size_t kept = text->length;
    if (!input_read(&lines->input, text, err))
        return err->kind == ERROR_PLAN && failure_at(err, lines->place);
    lines->is_drained = text->length == kept;
    lines->next_cr = find(text, '\r', 0, text->length);
    return true;
}

static bool take_line(struct lines *lines, struct slice *line, struct error *err) {
    const struct buffer *text = &lines->text;
    lines->place.line++;
    size_t end;
    for (;;) {
        end = find(text, '\n', lines->start, lines->next_cr);
        if (end - lines->start > lines->limit && lines->long_lines == LONG_LINES_FAIL) {
            error_set(err, ERROR_PLAN, "the line is longer than %s",
                      show_size((double)lines->limit).text);
            return failure_at(err, lines->place);
        }
        /* A CR that is the last byte so far may be half of a CRLF. */
        if (end < lines->next_cr || end + 1 < text->length || lines->is_drained)
            break;
        if (!read_on(lines, end, err))
            return false;
    }
    if (end < lines->next_cr)
        lines->ending = LITERAL("\n");
    else if (end == text->length)
        lines->ending = LITERAL("");
    else if (end + 1 < text->length && text->data[end + 1] == '\n')
        lines->ending = LITERAL("\r\n");
    else
        lines->ending = LITERAL("\r");
    *line = (struct slice){lines->start < text->length ? text->data + lines->start : NULL,
                           end - lines->start};
    lines->start = end + lines->ending.length;
    if (lines->start > lines->next_cr)
        lines->next_cr = find(text, '\r', lines->start, text->length);
    return true;
}

bool lines_next(struct lines *lines, struct slice *line, struct error *err) {
    for (;; lines->passed++) {
        if (!take_line(lines, line, err))
            return false;
        if (line->length <= lines->limit || lines->long_lines == LONG_LINES_CUT)
            break;
    }
    line->length = MIN(line->length, lines->limit);
    /* On any line, since lists are often joined with cat. */
    if (slice_starts(*line, LITERAL("\xef\xbb\xbf")))
        *line = slice_from(*line, 3);
    return true;
}

void lines_close(struct lines *lines) {
    input_close(&lines->input);
    buffer_free(&lines->text);
}
