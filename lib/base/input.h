/* Reads a user's file, or standard input, in blocks. Faults of the file are ERROR_PLAN. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

#include <iconv.h>

enum { INPUT_BLOCK = 128 * 1024 };

/* Zero is closed. */
struct input {
    bool is_open;
    int descriptor;
    bool has_ended;          /* the descriptor has given its last byte */
    struct z_stream_s *gzip; /* NULL for a plain file */
    struct buffer packed;    /* what `gzip` inflates */
    struct buffer raw;       /* read, but not yet handed on */
    const char *encoding;    /* set while `converter` is open */
    iconv_t converter;
    bool is_wide;        /* the encoding has no character of one byte */
    bool tolerates_junk; /* a byte that the encoding does not have becomes 0xFF */
};

/* Opens `path`, where "-" is standard input, to read its bytes as they are. */
bool input_open(struct input *input, const char *path, struct error *err);
/* The same for text: gzip is inflated, and `encoding`, unless NULL, is turned into UTF-8. A file
 * that is no such text is refused for what it is. */
bool input_open_text(struct input *input, const char *path, const char *encoding,
                     struct error *err);
/* Adds the next block to `out`, or nothing at the end. The caller gives an error its place. */
bool input_read(struct input *input, struct buffer *out, struct error *err);
void input_close(struct input *input);
