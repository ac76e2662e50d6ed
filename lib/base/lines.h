/* Reads a text file by lines in bounded memory. LF, CRLF and CR end a line; a BOM is skipped.
 * Faults of the file are ERROR_PLAN. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

#include <iconv.h>

enum { INPUT_BLOCK = 128 * 1024 };

/* What becomes of a line that is longer than the limit. LONG_LINES_PASS is for a log, which anyone
 * can write to, so it also turns a byte that the encoding does not have into 0xFF. */
enum long_lines { LONG_LINES_FAIL, LONG_LINES_CUT, LONG_LINES_PASS };

/* Zero is closed. */
struct lines {
    struct place place;  /* of the line that was read last */
    struct slice ending; /* of that line: "\n", "\r\n", "\r", or "" at the end of the file */
    size_t limit;        /* bytes in a line, once it is inflated and in UTF-8 */
    enum long_lines long_lines;
    uint64_t passed; /* lines that LONG_LINES_PASS left out */

    struct buffer text;
    size_t start;   /* of the next line in `text` */
    size_t next_cr; /* the first CR from `start` on, or the end of `text` */
    bool is_drained;

    bool is_open;
    int descriptor;
    bool has_ended;          /* the descriptor has given its last byte */
    struct z_stream_s *gzip; /* NULL for a plain file */
    struct buffer packed;    /* what `gzip` inflates */
    struct buffer raw;       /* read, but not yet in `text` */
    const char *encoding;    /* set while `converter` is open */
    iconv_t converter;
    bool is_wide; /* the encoding has no character of one byte */
};

/* Opens `path`, where "-" is standard input. Its bytes are taken as they are, and as soon as they
 * arrive. */
bool lines_open(struct lines *lines, const char *path, size_t limit, struct error *err);
/* The same for text: plain or gzip, and in `encoding` unless that is NULL. */
bool lines_open_text(struct lines *lines, const char *path, const char *encoding, size_t limit,
                     struct error *err);
/* Sets `line` to the next line, valid until the next call, or its data to NULL at the end. Errors
 * name the file and line. */
bool lines_next(struct lines *lines, struct slice *line, struct error *err);

/* For a file that is not read by lines: adds the next block to `out`, or nothing at the end. The
 * caller gives an error its place. */
bool lines_read_block(struct lines *lines, struct buffer *out, struct error *err);

/* Also safe after an opening that failed. */
void lines_close(struct lines *lines);
