#include "base/lines.h"

#include "base/signals.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

/* Names a file that cannot be read as text, so that its refusal can say what to do. */
struct format {
    size_t offset;
    struct slice magic;
    const char *inner; /* text that must also stand in the first block */
    const char *advice;
};

#define BYTES(text)                                                                                \
    { (text), sizeof(text) - 1 }

/* No list of keys begins like any of these. The first that fits is taken. */
static const struct format FORMATS[] = {
    {0, BYTES("PK\3\4"), "opendocument.spreadsheet", "an OpenDocument spreadsheet: save it as CSV"},
    {0, BYTES("PK\3\4"), "xl/w", "an Excel workbook: save it as CSV"},
    {0, BYTES("PK\3\4"), "xl/_rels", "an Excel workbook: save it as CSV"},
    {0, BYTES("PK\3\4"), "", "a zip archive: unpack it with unzip"},
    {0, BYTES("\xd0\xcf\x11\xe0"), "", "an Excel workbook or other Office file: save it as CSV"},
    {0, BYTES("\x28\xb5\x2f\xfd"), "", "compressed with zstd: unpack it with zstd -d"},
    {4, BYTES("1AY&SY"), "BZh", "compressed with bzip2: unpack it with bzip2 -d"},
    {0, BYTES("\3757zXZ\0"), "", "compressed with xz: unpack it with xz -d"},
    {0, BYTES("\x04\x22\x4d\x18"), "", "compressed with LZ4: unpack it with lz4 -d"},
    {0, BYTES("7z\xbc\xaf"), "", "a 7-Zip archive: unpack it with 7z x"},
    {0, BYTES("\x1f\x8b"), "", "compressed with gzip twice: unpack it once with gzip -d"},
    {257, BYTES("ustar\0"), "", "a tar archive: unpack it with tar -xf"},
    {257, BYTES("ustar  \0"), "", "a tar archive: unpack it with tar -xf"},
    {0, BYTES("PAR1\x15"), "", "a Parquet file: export it as CSV"},
    {0, BYTES("SQLite format 3\0"), "", "an SQLite database: export the rows as CSV"},
    {0, BYTES("%PDF-"), "", "a PDF document: export the report as CSV"},
    {0, BYTES("{\\rtf1"), "", "rich text (RTF): save it as plain text"},
};

/* The encoding that a byte order mark shows, or the zeros in two characters of ASCII. */
static const char *wide_encoding(struct slice start) {
    if (slice_starts(start, LITERAL("\xff\xfe\0\0")) ||
        slice_starts(start, LITERAL("\0\0\xfe\xff")))
        return "UTF-32";
    if (slice_starts(start, LITERAL("\xff\xfe")) || slice_starts(start, LITERAL("\xfe\xff")))
        return "UTF-16";
    const signed char *at = (const signed char *)start.data;
    if (start.length >= 4 && at[0] > 0 && at[1] == 0 && at[2] > 0 && at[3] == 0)
        return "UTF-16LE";
    if (start.length >= 4 && at[0] == 0 && at[1] > 0 && at[2] == 0 && at[3] > 0)
        return "UTF-16BE";
    return NULL;
}

/* Fails with ERROR_PLAN if `start`, a file's first block, shows that it is no text in `encoding`.
 * NULL stands for UTF-8, and a wide encoding is one such as UTF-16. */
static bool file_format_check(struct slice start, const char *encoding, bool is_wide,
                              struct error *err) {
    FOR_EACH (known, FORMATS, LENGTH(FORMATS))
        if (start.length > known->offset &&
            slice_starts(slice_from(start, known->offset), known->magic) &&
            slice_find(start, slice_of(known->inner)) != NULL)
            return failure(err, ERROR_PLAN, "the file is %s", known->advice);
    const char *wide = wide_encoding(start);
    /* Read in the wrong byte order, UTF-16 is still valid: it turns into one line of Chinese. */
    if (wide != NULL &&
        (!is_wide || (strcmp(wide, "UTF-16BE") == 0 && strcasestr(encoding, "BE") == NULL)))
        return failure(err, ERROR_PLAN,
                       "the file is %s text: save it as UTF-8, or set encoding: %s in hot_keys",
                       wide, wide);
    if (is_wide && wide == NULL && start.length > 0 &&
        memchr(start.data, '\0', start.length) == NULL)
        return failure(err, ERROR_PLAN, "the file is not %s: leave encoding out if it is UTF-8",
                       encoding);
    if (encoding != NULL && slice_starts(start, LITERAL("\xef\xbb\xbf")) &&
        !slice_is_among(slice_of(encoding), "UTF-8 UTF8"))
        return failure(err, ERROR_PLAN, "the file is UTF-8, not %s: leave encoding out", encoding);
    return true;
}

enum { GZIP_WRAPPER = 16, BYTES_SHOWN = 4 };
static const char GZIP_MAGIC[] = "\x1f\x8b";

bool lines_open(struct lines *lines, const char *path, size_t limit, struct error *err) {
    const int descriptor = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                                  : open(path, O_RDONLY | O_CLOEXEC);
    *lines = (struct lines){
        .place.file = path, .limit = limit, .is_open = descriptor >= 0, .descriptor = descriptor};
    return lines->is_open || failure(err, ERROR_PLAN, "cannot open %s: %s", path, strerror(errno));
}

static bool refuse_gzip(const char *fault, struct error *err) {
    error_set(err, ERROR_PLAN, "the gzip data is %s", fault);
    return failure_hint(err, "copy the file again, or wait until it is written to its end");
}

static bool read_file(struct lines *lines, struct buffer *out, struct error *err) {
    if (lines->has_ended)
        return true;
    const ssize_t count = read(lines->descriptor, buffer_reserve(out, INPUT_BLOCK), INPUT_BLOCK);
    const int cause = errno;
    if (!signals_check(err))
        return false;
    if (count < 0)
        return failure(err, ERROR_PLAN, "cannot read the file: %s", strerror(cause));
    out->length += (size_t)count;
    lines->has_ended = count == 0;
    return true;
}

/* gzread would be shorter, but it drops what follows the last member without a word, as after
 * `cat old.gz new.log`. Between two members, total_in is 0. */
static bool inflate_block(struct lines *lines, struct buffer *out, struct error *err) {
    z_stream *stream = lines->gzip;
    stream->next_out = (Bytef *)buffer_reserve(out, INPUT_BLOCK);
    stream->avail_out = INPUT_BLOCK;
    while (stream->avail_out > 0 && (stream->avail_in > 0 || !lines->has_ended)) {
        if (stream->avail_in == 0) {
            lines->packed.length = 0;
            if (!read_file(lines, &lines->packed, err))
                return false;
            stream->next_in = (Bytef *)lines->packed.data;
            stream->avail_in = (uInt)lines->packed.length;
        } else if (stream->total_in > 0 || *stream->next_in == (Bytef)GZIP_MAGIC[0]) {
            const int status = inflate(stream, Z_NO_FLUSH);
            if (status == Z_STREAM_END)
                inflateReset(stream);
            else if (status != Z_OK)
                return refuse_gzip("damaged", err);
        } else if (*stream->next_in == '\0' || isspace(*stream->next_in)) {
            stream->next_in++; /* padding holds no entry */
            stream->avail_in--;
        } else {
            error_set(err, ERROR_PLAN, "other data follows the gzip data");
            return failure_hint(err, "name the files with a glob, or join them with zcat -f");
        }
    }
    out->length += INPUT_BLOCK - stream->avail_out;
    return signals_check(err) &&
           (stream->avail_out == 0 || stream->total_in == 0 || refuse_gzip("cut off", err));
}

static bool read_block(struct lines *lines, struct buffer *out, struct error *err) {
    return lines->gzip != NULL ? inflate_block(lines, out, err) : read_file(lines, out, err);
}

/* The first block shows what the file is, so it must be whole even if a pipe gives it in parts. */
static bool read_first_block(struct lines *lines, const char *path, struct error *err) {
    while (lines->raw.length < INPUT_BLOCK && !lines->has_ended)
        if (!read_file(lines, &lines->raw, err))
            return false;
    /* Cut off this early, a gzip file passes for a plain one. */
    const char *extension = strrchr(path, '.');
    if (extension != NULL && strcmp(extension, ".gz") == 0 &&
        lines->raw.length < strlen(GZIP_MAGIC))
        return refuse_gzip("cut off", err);
    if (!slice_starts(buffer_slice(&lines->raw), slice_of(GZIP_MAGIC)))
        return true;
    lines->packed = lines->raw;
    lines->raw = (struct buffer){0};
    lines->gzip = allocate(1, sizeof *lines->gzip);
    *lines->gzip =
        (z_stream){.next_in = (Bytef *)lines->packed.data, .avail_in = (uInt)lines->packed.length};
    must(inflateInit2(lines->gzip, MAX_WBITS + GZIP_WRAPPER) == Z_OK ? lines->gzip : NULL);
    return inflate_block(lines, &lines->raw, err);
}

static bool open_converter(struct lines *lines, const char *encoding, struct error *err) {
    /* A suffix such as //IGNORE would have iconv change entries without a word. */
    if (encoding[0] == '\0' || strchr(encoding, '/') != NULL ||
        (intptr_t)(lines->converter = iconv_open("UTF-8", encoding)) == -1) {
        error_set(err, ERROR_PLAN, "%s is not an encoding", in_quotes(encoding).text);
        return failure_hint(err, "use a name that iconv -l lists, such as UTF-16 or WINDOWS-1252");
    }
    lines->encoding = encoding;
    char newline = '\n', converted[8], *from = &newline, *to = converted;
    lines->is_wide =
        iconv(lines->converter, &from, &(size_t){1}, &to, &(size_t){sizeof converted}) != 0;
    iconv(lines->converter, NULL, NULL, NULL, NULL);
    return true;
}

bool lines_open_text(struct lines *lines, const char *path, const char *encoding, size_t limit,
                     struct error *err) {
    static bool has_read_stdin;
    *lines = (struct lines){0};
    if (strcmp(path, "-") == 0 && has_read_stdin)
        return failure(err, ERROR_PLAN, "standard input can be read only once; use a file");
    has_read_stdin |= strcmp(path, "-") == 0;
    if (!lines_open(lines, path, limit, err))
        return false;
    if ((encoding == NULL || open_converter(lines, encoding, err)) &&
        read_first_block(lines, path, err) &&
        file_format_check(buffer_slice(&lines->raw), encoding, lines->is_wide, err))
        return true;
    lines_close(lines);
    return err->kind == ERROR_PLAN && failure_at(err, (struct place){.file = path});
}

/* Converts what is there, up to a fault. Returns iconv's errno, or 0. */
static int convert(struct lines *lines, struct buffer *out) {
    char *from = lines->raw.data, *to = buffer_reserve(out, INPUT_BLOCK);
    size_t left = lines->raw.length, room = INPUT_BLOCK;
    int fault = 0;
    while (fault == 0 && iconv(lines->converter, &from, &left, &to, &room) == (size_t)-1) {
        /* In a wide encoding, a step of one byte would garble all that follows. */
        if (errno != EILSEQ || lines->long_lines != LONG_LINES_PASS || lines->is_wide ||
            room == 0) {
            fault = errno;
        } else {
            *to++ = '\xff';
            room--;
            from += left > 0;
            left -= left > 0;
        }
    }
    out->length += INPUT_BLOCK - room;
    buffer_drop_front(&lines->raw, lines->raw.length - left);
    return fault;
}

/* The text before a fault is handed on first, so that the caller can name the fault's line. */
static bool read_converted(struct lines *lines, struct buffer *out, struct error *err) {
    const size_t before = out->length;
    for (;;) {
        const int fault = convert(lines, out);
        const size_t left = lines->raw.length;
        if (out->length > before)
            return true;
        if (fault == EILSEQ) {
            error_set(err, ERROR_PLAN, "the bytes %s are not %s",
                      show_quoted((struct slice){lines->raw.data, MIN(left, BYTES_SHOWN)}).text,
                      lines->encoding);
            return failure_hint(err, "set encoding to the one that the file was saved in");
        }
        if (!read_block(lines, &lines->raw, err))
            return false;
        if (lines->raw.length > left)
            continue;
        /* Some converters hold a letter back, in case an accent follows. */
        char *to = buffer_reserve(out, INPUT_BLOCK);
        iconv(lines->converter, NULL, NULL, &to, &(size_t){INPUT_BLOCK});
        out->length = (size_t)(to - out->data);
        return left == 0 ||
               failure(err, ERROR_PLAN,
                       "the file ends in the middle of a character: it is cut off, or is not %s",
                       lines->encoding);
    }
}

bool lines_read_block(struct lines *lines, struct buffer *out, struct error *err) {
    if (lines->encoding != NULL)
        return read_converted(lines, out, err);
    if (lines->raw.length == 0)
        return read_block(lines, out, err);
    buffer_add(out, buffer_slice(&lines->raw));
    buffer_free(&lines->raw);
    return true;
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
    if (!lines_read_block(lines, text, err))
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
    *line = text_without_bom(*line);
    return true;
}

void lines_close(struct lines *lines) {
    if (lines->gzip != NULL)
        inflateEnd(lines->gzip);
    free(lines->gzip);
    if (lines->is_open)
        close(lines->descriptor);
    if (lines->encoding != NULL)
        iconv_close(lines->converter);
    buffer_free(&lines->packed);
    buffer_free(&lines->raw);
    buffer_free(&lines->text);
    *lines = (struct lines){.place = lines->place};
}
