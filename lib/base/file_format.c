#include "base/file_format.h"

#include <strings.h>

struct format {
    size_t offset;
    const char *magic;
    size_t magic_length;
    const char *inner; /* text that must also stand in the first block, or NULL */
    const char *advice;
};

#define MAGIC(offset, bytes) (offset), (bytes), sizeof(bytes) - 1

/* No list of keys begins like any of these. The first that fits is taken. */
static const struct format FORMATS[] = {
    {MAGIC(0, "PK\3\4"), "opendocument.spreadsheet", "an OpenDocument spreadsheet: save it as CSV"},
    {MAGIC(0, "PK\3\4"), "xl/w", "an Excel workbook: save it as CSV"},
    {MAGIC(0, "PK\3\4"), "xl/_rels", "an Excel workbook: save it as CSV"},
    {MAGIC(0, "PK\3\4"), NULL, "a zip archive: unpack it with unzip"},
    {MAGIC(0, "\xd0\xcf\x11\xe0"), NULL, "an Excel workbook or other Office file: save it as CSV"},
    {MAGIC(0, "\x28\xb5\x2f\xfd"), NULL, "compressed with zstd: unpack it with zstd -d"},
    {MAGIC(4, "1AY&SY"), "BZh", "compressed with bzip2: unpack it with bzip2 -d"},
    {MAGIC(0, "\3757zXZ\0"), NULL, "compressed with xz: unpack it with xz -d"},
    {MAGIC(0, "\x04\x22\x4d\x18"), NULL, "compressed with LZ4: unpack it with lz4 -d"},
    {MAGIC(0, "7z\xbc\xaf"), NULL, "a 7-Zip archive: unpack it with 7z x"},
    {MAGIC(0, "\x1f\x8b"), NULL, "compressed with gzip twice: unpack it once with gzip -d"},
    {MAGIC(257, "ustar\0"), NULL, "a tar archive: unpack it with tar -xf"},
    {MAGIC(257, "ustar  \0"), NULL, "a tar archive: unpack it with tar -xf"},
    {MAGIC(0, "PAR1\x15"), NULL, "a Parquet file: export it as CSV"},
    {MAGIC(0, "SQLite format 3\0"), NULL, "an SQLite database: export the rows as CSV"},
    {MAGIC(0, "%PDF-"), NULL, "a PDF document: export the report as CSV"},
    {MAGIC(0, "{\\rtf1"), NULL, "rich text (RTF): save it as plain text"},
};

static bool fits(const struct format *format, struct slice start) {
    return start.length > format->offset &&
           slice_starts(slice_from(start, format->offset),
                        (struct slice){format->magic, format->magic_length}) &&
           (format->inner == NULL ||
            memmem(start.data, start.length, format->inner, strlen(format->inner)) != NULL);
}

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

bool file_format_check(struct slice start, const char *encoding, bool is_wide, struct error *err) {
    for (size_t i = 0; i < LENGTH(FORMATS); i++)
        if (fits(&FORMATS[i], start))
            return failure(err, ERROR_PLAN, "the file is %s", FORMATS[i].advice);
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
        strcasecmp(encoding, "UTF-8") != 0 && strcasecmp(encoding, "UTF8") != 0)
        return failure(err, ERROR_PLAN, "the file is UTF-8, not %s: leave encoding out", encoding);
    return true;
}
