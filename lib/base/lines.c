#include "base/lines.h"

#include "base/signals.h"
#include "base/text.h"

#include <errno.h>

bool lines_open(struct lines *lines, const char *path, size_t limit, struct error *err) {
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    *lines = (struct lines){.file = file, .place.file = path, .limit = limit};
    return file != NULL || failure(err, ERROR_PLAN, "cannot open %s: %s", path, strerror(errno));
}

bool lines_next(struct lines *lines, struct slice *line, struct error *err) {
    lines->line.length = 0;
    lines->place.line++;
    char *room = buffer_reserve(&lines->line, lines->limit);
    size_t length = 0;
    int byte;
    while ((byte = getc_unlocked(lines->file)) != EOF && byte != '\n' && byte != '\r') {
        if (length < lines->limit) {
            room[length++] = (char)byte;
        } else if (!lines->cut_long) {
            error_set(err, ERROR_PLAN, "the line is longer than %s",
                      show_size((double)lines->limit).text);
            return failure_at(err, lines->place);
        }
    }
    if (byte == '\r') {
        const int next = getc_unlocked(lines->file);
        if (next != '\n' && next != EOF)
            ungetc(next, lines->file);
    }
    if (!signals_check(err))
        return false;
    if (byte == EOF && ferror(lines->file))
        return failure(err, ERROR_PLAN, "cannot read %s: %s", lines->place.file, strerror(errno));
    *line = (struct slice){byte == EOF && length == 0 ? NULL : room, length};
    /* On any line, since lists are often joined with cat. */
    if (slice_starts(*line, LITERAL("\xef\xbb\xbf")))
        *line = slice_from(*line, 3);
    return true;
}

void lines_close(struct lines *lines) {
    if (lines->file != NULL && lines->file != stdin)
        fclose(lines->file);
    buffer_free(&lines->line);
}
