#include "value/json.h"

#include <ctype.h>
#include <jansson.h>
#include <math.h>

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

static bool skip_digits(struct slice *rest) {
    return slice_take_digits(rest, SIZE_MAX).length > 0;
}

/* A point or an exponent with no digits after it is left for the next token. */
static enum json_kind scan_number(struct slice *rest) {
    slice_accept(rest, '-');
    const struct slice whole = slice_take_digits(rest, SIZE_MAX);
    if (whole.length == 0 || (whole.length > 1 && whole.data[0] == '0'))
        return SCANNED_OTHER;
    struct slice ahead = *rest;
    if (slice_accept(&ahead, '.') && skip_digits(&ahead))
        *rest = ahead;
    ahead = *rest;
    if (slice_accept(&ahead, 'e') || slice_accept(&ahead, 'E')) {
        if (!slice_accept(&ahead, '+'))
            slice_accept(&ahead, '-');
        if (skip_digits(&ahead))
            *rest = ahead;
    }
    return rest->data == whole.data + whole.length ? SCANNED_INTEGER : SCANNED_FLOAT;
}

static enum json_kind scan_string(struct slice *rest) {
    *rest = slice_from(*rest, 1);
    for (enum json_kind kind = SCANNED_PLAIN_STRING;; kind = SCANNED_ESCAPED_STRING) {
        *rest = slice_from(*rest, plain_length(*rest));
        if (rest->length == 0)
            return SCANNED_OTHER;
        if (slice_accept(rest, '"'))
            return kind;
        *rest = slice_from(*rest, rest->data[0] == '\\' && rest->length > 1 ? 2 : 1);
    }
}

struct json_token json_scan(struct slice *rest) {
    const char *start = rest->data;
    enum json_kind kind = SCANNED_OTHER;
    if (*start == '"')
        kind = scan_string(rest);
    else if (*start == '-' || isdigit((unsigned char)*start))
        kind = scan_number(rest);
    else
        *rest = slice_from(*rest, 1);
    return (struct json_token){kind, {start, (size_t)(rest->data - start)}};
}

static json_t *first_value(struct slice text) {
    return json_loadb(text.data, text.length,
                      JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL, NULL);
}

static bool spells(struct slice quoted, struct slice name) {
    json_t *label = first_value(quoted);
    const bool same =
        json_is_string(label) && slice_equal(slice_of(json_string_value(label)), name);
    json_decref(label);
    return same;
}

static double number_at(struct slice text) {
    json_t *value = first_value(text);
    const double number = json_is_number(value) ? json_number_value(value) : (double)NAN;
    json_decref(value);
    return number;
}

double json_member_number(struct slice json, struct slice name) {
    json = slice_trim(json);
    if (!slice_accept(&json, '{'))
        return NAN;
    double number = NAN;
    struct slice last_string = LITERAL("");
    size_t depth = 1;
    while (json.length > 0 && depth > 0) {
        const struct slice token = json_scan(&json).text;
        const char first = token.data[0];
        if (first == '"')
            last_string = token;
        else if (first == '{' || first == '[')
            depth++;
        else if (first == '}' || first == ']')
            depth--;
        else if (first == ':' && depth == 1 && spells(last_string, name))
            number = number_at(json);
    }
    return depth == 0 && json.length == 0 ? number : (double)NAN;
}
