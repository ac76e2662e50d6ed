#include "value/json.h"

#include <ctype.h>

/* Whether any of eight bytes is a quote, a backslash or a control character. */
static bool any_needs_escape(const char *bytes) {
    const uint64_t ones = 0x0101010101010101;
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    const uint64_t borrows =
        (word - ones * 0x20) | ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones);
    return (borrows & ~word & ones * 0x80) != 0;
}

static size_t plain_length(struct slice text) {
    size_t length = 0;
    while (length + 8 <= text.length && !any_needs_escape(text.data + length))
        length += 8;
    while (length < text.length && (unsigned char)text.data[length] >= 0x20 &&
           text.data[length] != '"' && text.data[length] != '\\')
        length++;
    return length;
}

void json_add_string(struct buffer *out, struct slice text) {
    static const char short_bytes[] = "\"\\\b\f\n\r\t", short_letters[] = "\"\\bfnrt";
    buffer_add_char(out, '"');
    for (;;) {
        const size_t plain = plain_length(text);
        buffer_add(out, (struct slice){text.data, plain});
        if (plain == text.length)
            break;
        const char *known = memchr(short_bytes, text.data[plain], sizeof short_bytes - 1);
        if (known != NULL)
            buffer_add(out, (struct slice){(char[]){'\\', short_letters[known - short_bytes]}, 2});
        else
            buffer_printf(out, "\\u%04x", (unsigned)text.data[plain]);
        text = slice_from(text, plain + 1);
    }
    buffer_add_char(out, '"');
}

/* "2026-01-01 00:00:07+00 BC" becomes "2026-01-01T00:00:07+00:00 BC". */
void json_add_timestamp(struct buffer *out, struct slice cell) {
    buffer_add(out, slice_split(&cell, ' '));
    if (cell.length > 0) {
        const struct slice time = slice_split(&cell, ' ');
        buffer_add_char(out, 'T');
        buffer_add(out, time);
        if (time.length > 3 &&
            (time.data[time.length - 3] == '+' || time.data[time.length - 3] == '-'))
            buffer_add(out, LITERAL(":00"));
        if (cell.length > 0)
            buffer_add(out, LITERAL(" BC"));
    }
}

static void add_timestamp(struct buffer *out, struct slice cell) {
    buffer_add_char(out, '"');
    json_add_timestamp(out, cell);
    buffer_add_char(out, '"');
}

void json_add_cell(struct buffer *out, enum column_type type, struct slice cell) {
    if (cell.data == NULL)
        buffer_add(out, LITERAL("null"));
    else if (type == TYPE_BOOLEAN)
        buffer_add(out, slice_starts(cell, LITERAL("t")) ? LITERAL("true") : LITERAL("false"));
    else if (type == TYPE_TIMESTAMP)
        add_timestamp(out, cell);
    /* NaN and Infinity end in a letter, and are strings. */
    else if (type_is_integer(type) || type == TYPE_JSON ||
             (type == TYPE_NUMBER && cell.length > 0 &&
              isdigit((unsigned char)cell.data[cell.length - 1])))
        buffer_add(out, cell);
    else
        json_add_string(out, cell);
}
