#include "base/input.h"

#include "base/file_format.h"
#include "base/signals.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

enum { GZIP_WRAPPER = 16, BYTES_SHOWN = 4 };
static const char GZIP_MAGIC[] = "\x1f\x8b";

bool input_open(struct input *input, const char *path, struct error *err) {
    const int descriptor = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                                  : open(path, O_RDONLY | O_CLOEXEC);
    *input = (struct input){.is_open = descriptor >= 0, .descriptor = descriptor};
    return input->is_open || failure(err, ERROR_PLAN, "cannot open %s: %s", path, strerror(errno));
}

static bool refuse_gzip(const char *fault, struct error *err) {
    error_set(err, ERROR_PLAN, "the gzip data is %s", fault);
    return failure_hint(err, "copy the file again, or wait until it is written to its end");
}

static bool read_file(struct input *input, struct buffer *out, struct error *err) {
    if (input->has_ended)
        return true;
    const ssize_t count = read(input->descriptor, buffer_reserve(out, INPUT_BLOCK), INPUT_BLOCK);
    const int cause = errno;
    if (!signals_check(err))
        return false;
    if (count < 0)
        return failure(err, ERROR_PLAN, "cannot read the file: %s", strerror(cause));
    out->length += (size_t)count;
    input->has_ended = count == 0;
    return true;
}

/* gzread would be shorter, but it drops what follows the last member without a word, as after
 * `cat old.gz new.log`. Between two members, total_in is 0. */
static bool inflate_block(struct input *input, struct buffer *out, struct error *err) {
    z_stream *stream = input->gzip;
    stream->next_out = (Bytef *)buffer_reserve(out, INPUT_BLOCK);
    stream->avail_out = INPUT_BLOCK;
    while (stream->avail_out > 0 && (stream->avail_in > 0 || !input->has_ended)) {
        if (stream->avail_in == 0) {
            input->packed.length = 0;
            if (!read_file(input, &input->packed, err))
                return false;
            stream->next_in = (Bytef *)input->packed.data;
            stream->avail_in = (uInt)input->packed.length;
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

static bool read_block(struct input *input, struct buffer *out, struct error *err) {
    return input->gzip != NULL ? inflate_block(input, out, err) : read_file(input, out, err);
}

/* The first block shows what the file is, so it must be whole even if a pipe gives it in parts. */
static bool read_first_block(struct input *input, const char *path, struct error *err) {
    while (input->raw.length < INPUT_BLOCK && !input->has_ended)
        if (!read_file(input, &input->raw, err))
            return false;
    /* Cut off this early, a gzip file passes for a plain one. */
    const char *extension = strrchr(path, '.');
    if (extension != NULL && strcmp(extension, ".gz") == 0 &&
        input->raw.length < strlen(GZIP_MAGIC))
        return refuse_gzip("cut off", err);
    if (!slice_starts(buffer_slice(&input->raw), slice_of(GZIP_MAGIC)))
        return true;
    input->packed = input->raw;
    input->raw = (struct buffer){0};
    input->gzip = allocate(1, sizeof *input->gzip);
    *input->gzip =
        (z_stream){.next_in = (Bytef *)input->packed.data, .avail_in = (uInt)input->packed.length};
    must(inflateInit2(input->gzip, MAX_WBITS + GZIP_WRAPPER) == Z_OK ? input->gzip : NULL);
    return inflate_block(input, &input->raw, err);
}

static bool open_converter(struct input *input, const char *encoding, struct error *err) {
    /* A suffix such as //IGNORE would have iconv change entries without a word. */
    if (encoding[0] == '\0' || strchr(encoding, '/') != NULL ||
        (intptr_t)(input->converter = iconv_open("UTF-8", encoding)) == -1) {
        error_set(err, ERROR_PLAN, "%s is not an encoding", show_quoted(slice_of(encoding)).text);
        return failure_hint(err, "use a name that iconv -l lists, such as UTF-16 or WINDOWS-1252");
    }
    input->encoding = encoding;
    char newline = '\n', converted[8], *from = &newline, *to = converted;
    input->is_wide =
        iconv(input->converter, &from, &(size_t){1}, &to, &(size_t){sizeof converted}) != 0;
    iconv(input->converter, NULL, NULL, NULL, NULL);
    return true;
}

bool input_open_text(struct input *input, const char *path, const char *encoding,
                     struct error *err) {
    static bool has_read_stdin;
    *input = (struct input){0};
    if (strcmp(path, "-") == 0) {
        if (has_read_stdin)
            return failure(err, ERROR_PLAN, "standard input can be read only once; use a file");
        has_read_stdin = true;
    }
    if (!input_open(input, path, err))
        return false;
    const bool ok = (encoding == NULL || open_converter(input, encoding, err)) &&
                    read_first_block(input, path, err) &&
                    file_format_check(buffer_slice(&input->raw), encoding, input->is_wide, err);
    if (!ok) {
        if (err->kind == ERROR_PLAN)
            error_place(err, (struct place){.file = path});
        input_close(input);
    }
    return ok;
}

/* Converts what is there, up to a fault. Returns iconv's errno, or 0. */
static int convert(struct input *input, struct buffer *out) {
    char *from = input->raw.data, *to = buffer_reserve(out, INPUT_BLOCK);
    size_t left = input->raw.length, room = INPUT_BLOCK;
    int fault = 0;
    while (fault == 0 && iconv(input->converter, &from, &left, &to, &room) == (size_t)-1) {
        /* In a wide encoding, a step of one byte would garble all that follows. */
        if (errno != EILSEQ || !input->tolerates_junk || input->is_wide) {
            fault = errno;
        } else if (room == 0) {
            fault = E2BIG;
        } else {
            *to++ = '\xff';
            room--;
            from += left > 0;
            left -= left > 0;
        }
    }
    out->length += INPUT_BLOCK - room;
    buffer_drop_front(&input->raw, input->raw.length - left);
    return fault;
}

/* Some converters hold a letter back, in case an accent follows. */
static void finish_converting(struct input *input, struct buffer *out) {
    char *to = buffer_reserve(out, INPUT_BLOCK);
    size_t room = INPUT_BLOCK;
    iconv(input->converter, NULL, NULL, &to, &room);
    out->length += INPUT_BLOCK - room;
}

/* The text before a fault is handed on first, so that the caller can name the fault's line. */
static bool read_converted(struct input *input, struct buffer *out, struct error *err) {
    const size_t before = out->length;
    for (;;) {
        const int fault = convert(input, out);
        const size_t left = input->raw.length;
        if (out->length > before)
            return true;
        if (fault == EILSEQ) {
            error_set(err, ERROR_PLAN, "the bytes %s are not %s",
                      show_quoted((struct slice){input->raw.data, MIN(left, BYTES_SHOWN)}).text,
                      input->encoding);
            return failure_hint(err, "set encoding to the one that the file was saved in");
        }
        if (!read_block(input, &input->raw, err))
            return false;
        if (input->raw.length > left)
            continue;
        finish_converting(input, out);
        return left == 0 ||
               failure(err, ERROR_PLAN,
                       "the file ends in the middle of a character: it is cut off, or is not %s",
                       input->encoding);
    }
}

bool input_read(struct input *input, struct buffer *out, struct error *err) {
    if (input->encoding != NULL)
        return read_converted(input, out, err);
    if (input->raw.length == 0)
        return read_block(input, out, err);
    buffer_add(out, buffer_slice(&input->raw));
    buffer_free(&input->raw);
    return true;
}

void input_close(struct input *input) {
    if (input->gzip != NULL)
        inflateEnd(input->gzip);
    free(input->gzip);
    buffer_free(&input->packed);
    if (input->is_open)
        close(input->descriptor);
    if (input->encoding != NULL)
        iconv_close(input->converter);
    buffer_free(&input->raw);
    *input = (struct input){0};
}
