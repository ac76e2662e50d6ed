/* Reads a text file by lines in bounded memory. LF, CRLF and CR end a line; a BOM is skipped. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

#include <stdio.h>

struct lines {
    FILE *file;
    struct place place; /* of the line that was read last */
    size_t limit;       /* bytes in a line */
    bool cut_long;      /* cut a longer line, in place of failing */
    struct buffer line;
};

/* Opens `path`; "-" is standard input. Fails with ERROR_PLAN. */
bool lines_open(struct lines *lines, const char *path, size_t limit, struct error *err);
/* Sets `line` to the next line, or its data to NULL at the end. Errors name the file and line. */
bool lines_next(struct lines *lines, struct slice *line, struct error *err);
void lines_close(struct lines *lines);
