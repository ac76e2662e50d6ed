#include "base/input.h"

#include "base/file_format.h"
#include "base/signals.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

enum { GZIP_MAGIC_BYTES = 2, BYTES_SHOWN = 4 };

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

static bool read_block(struct input *input, struct buffer *out, struct error *err) {
    char *room = buffer_reserve(out, INPUT_BLOCK);
    const ssize_t count = input->gzip != NULL ? gzread(input->gzip, room, INPUT_BLOCK)
                                              : read(input->descriptor, room, INPUT_BLOCK);
    const int cause = errno;
    if (!signals_check(err))
        return false;
    if (count > 0) {
        out->length += (size_t)count;
        return true;
    }
    /* gzread ends a file that is cut off as it ends a whole one; only gzerror tells them apart. */
    int status = count < 0 ? Z_ERRNO : Z_OK;
    if (input->gzip != NULL)
        gzerror(input->gzip, &status);
    if (status == Z_ERRNO)
        return failure(err, ERROR_PLAN, "cannot read the file: %s", strerror(cause));
    /* zlib stops without a word at what is not gzip, as after `cat old.gz new.log`. That shows only
     * if it left some of the file unread. */
    if (status == Z_OK && input->gzip != NULL && !gzdirect(input->gzip) &&
        read(input->descriptor, room, 1) > 0) {
        error_set(err, ERROR_PLAN, "other data follows the gzip data");
        return failure_hint(err, "name the files with a glob, or join them with zcat -f");
    }
    return status == Z_OK || refuse_gzip(status == Z_BUF_ERROR ? "cut off" : "damaged", err);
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
    input->gzip = must(gzdopen(input->descriptor, "rb"));
    gzbuffer(input->gzip, INPUT_BLOCK / 2); /* so that zlib writes straight into our blocks */
    bool ok = (encoding == NULL || open_converter(input, encoding, err)) &&
              read_block(input, &input->raw, err) &&
              file_format_check(buffer_slice(&input->raw), encoding, input->is_wide, err);
    /* Cut off this early, a gzip file passes for a plain one. */
    const char *extension = strrchr(path, '.');
    if (ok && extension != NULL && strcmp(extension, ".gz") == 0 && gzdirect(input->gzip) &&
        input->raw.length < GZIP_MAGIC_BYTES)
        ok = refuse_gzip("cut off", err);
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
        gzclose_r(input->gzip);
    else if (input->is_open)
        close(input->descriptor);
    if (input->encoding != NULL)
        iconv_close(input->converter);
    buffer_free(&input->raw);
    *input = (struct input){0};
}
