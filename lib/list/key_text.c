#include "list/key_text.h"

#include "base/log.h"

#include <ctype.h>

struct text_reader {
    const struct key_list *list;
    struct selection *selection;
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
    return memmem(text.data, text.length, part, strlen(part)) != NULL;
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
    return line.data[0] == '<' &&
           (slice_starts(line, LITERAL("<?xml")) || slice_starts(line, LITERAL("<!")) ||
            holds(slice_from(line, 1), "</") || holds(line, "\"/>") || holds(line, "\" />"));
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
        return selection_take_text(reader->selection, line, place, err);
    if (memchr(line.data, '\0', line.length) != NULL) {
        error_set(err, ERROR_PLAN, "the line holds NUL bytes, so the file is damaged or no text");
        error_hint(err, "if it is UTF-16, set encoding: UTF-16 in hot_keys");
        return failure_at(err, place);
    }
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
        return check_form(&reader->list->tier->key, line, is_first, place, err) &&
               selection_take_text(reader->selection, line, place, err);
    }
    reader->unquoted.length = 0;
    if (text_unquote(&line, &reader->unquoted) && without_comment(slice_trim(line)).length == 0)
        return selection_take_text(reader->selection, buffer_slice(&reader->unquoted), place, err);
    error_set(err, ERROR_PLAN, "a line that begins with a quote must be one quoted entry");
    return key_list_note(reader->list, place, err);
}

bool key_text_read(const struct key_list *list, struct selection *selection, struct lines *lines,
                   struct error *err) {
    struct text_reader reader = {.list = list, .selection = selection};
    const bool is_log = selection_takes_lines(selection);
    struct slice line;
    bool ok = true;
    while (ok && (ok = lines_next(lines, &line, err)) && line.data != NULL &&
           list->problems->total < PROBLEMS_KEPT)
        ok = is_log ? selection_take_text(selection, line, lines->place, err)
                    : take_line(&reader, line, lines->place, err);
    if (ok && reader.doubtful_comments > 0)
        log_line(LOG_WARNING,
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
