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

void json_add_cell(struct buffer *out, enum column_type type, struct slice cell) {
    if (cell.data == NULL) {
        buffer_add(out, LITERAL("null"));
    } else if (type == TYPE_BOOLEAN) {
        buffer_add(out, slice_starts(cell, LITERAL("t")) ? LITERAL("true") : LITERAL("false"));
    } else if (type == TYPE_TIMESTAMP) {
        buffer_add_char(out, '"');
        json_add_timestamp(out, cell);
        buffer_add_char(out, '"');
    } else if (type_is_integer(type) || type == TYPE_JSON ||
               (type == TYPE_NUMBER && number_is_finite(cell))) {
        buffer_add(out, cell);
    } else {
        json_add_string(out, cell);
    }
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

void json_write_items(const struct datum *datum, datum_writer *write_item, struct buffer *out,
                      struct error *why) {
    const bool is_map = datum->kind == DATUM_MAP;
    buffer_add_char(out, is_map ? '{' : '[');
    for (size_t i = 0; i < datum->count; i += is_map ? 2 : 1) {
        const struct datum *item = &datum->items[i];
        if (i > 0)
            buffer_add_char(out, ',');
        if (is_map) {
            if (item->kind != DATUM_TEXT)
                datum_refuse(why, "JSON cannot name a field with %s", datum_kind_name(item->kind));
            json_add_string(out, item++->text);
            buffer_add_char(out, ':');
        }
        write_item(item, out, why);
    }
    buffer_add_char(out, is_map ? '}' : ']');
}

static void add_node_buffer(struct buffer *out, struct slice bytes) {
    buffer_add(out, LITERAL("{\"type\":\"Buffer\",\"data\":["));
    for (size_t i = 0; i < bytes.length; i++) {
        if (i > 0)
            buffer_add_char(out, ',');
        buffer_add_number(out, (unsigned char)bytes.data[i]);
    }
    buffer_add(out, LITERAL("]}"));
}

void json_write(const struct datum *datum, struct buffer *out, struct error *why) {
    const bool is_number = datum->kind >= DATUM_INTEGER && datum->kind <= DATUM_DECIMAL;
    if (datum->kind == DATUM_TEXT)
        json_add_string(out, datum->text);
    else if (is_number && number_is_finite(datum->text))
        buffer_add(out, datum->text);
    else if (datum->kind <= DATUM_BOOLEAN)
        buffer_add(out, slice_of(datum->kind == DATUM_NULL ? "null"
                                 : datum->truth            ? "true"
                                                           : "false"));
    else if (datum->kind >= DATUM_LIST)
        json_write_items(datum, json_write, out, why);
    else if (datum->kind == DATUM_BYTES)
        add_node_buffer(out, datum->text);
    else if (!is_number)
        datum_refuse(why, "JSON cannot hold %s", datum_kind_name(datum->kind));
    else if (datum->text.length == 0 && isfinite(datum->real))
        datum_show(out, datum);
    else
        datum_refuse(why, "JSON cannot hold NaN or an infinite number");
}

static void skip_spaces(struct decoder *in) {
    while (slice_accept(&in->rest, ' ') || slice_accept(&in->rest, '\n') ||
           slice_accept(&in->rest, '\t') || slice_accept(&in->rest, '\r'))
        continue;
}

static bool accept_mark(struct decoder *decoder, char mark) {
    skip_spaces(decoder);
    return slice_accept(&decoder->rest, mark);
}

/* A string or a number. */
static struct datum read_token(struct decoder *in) {
    skip_spaces(in);
    if (in->rest.length == 0)
        return decoder_fail(in);
    const struct json_token token = json_scan(&in->rest);
    const struct slice text = token.text;
    if (token.kind == SCANNED_PLAIN_STRING)
        return datum_text((struct slice){text.data + 1, text.length - 2});
    if (token.kind == SCANNED_INTEGER)
        return datum_of(DATUM_INTEGER, text);
    if (token.kind == SCANNED_FLOAT)
        return (struct datum){DATUM_FLOAT, .text = text,
                              .real = strtod(arena_slice(in->arena, text).data, NULL)};
    json_t *string = json_loadb(text.data, text.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    const struct slice plain = {json_string_value(string), json_string_length(string)};
    const struct datum datum =
        plain.data != NULL ? datum_text(arena_slice(in->arena, plain)) : decoder_fail(in);
    json_decref(string);
    return datum;
}

static item_reader read_value;

static struct datum read_items(struct decoder *in, enum datum_kind kind, char close) {
    struct datum container = {.kind = kind};
    if (accept_mark(in, close))
        return container;
    do {
        if (kind == DATUM_MAP) {
            const struct datum name = read_token(in);
            decoder_append(in, &container, name);
            decoder_require(in, name.kind == DATUM_TEXT && accept_mark(in, ':'));
        }
        decoder_append(in, &container, decoder_nested(in, read_value));
    } while (accept_mark(in, ','));
    return accept_mark(in, close) ? container : decoder_fail(in);
}

static struct datum read_value(struct decoder *in) {
    if (accept_mark(in, '{'))
        return read_items(in, DATUM_MAP, '}');
    if (accept_mark(in, '['))
        return read_items(in, DATUM_LIST, ']');
    if (decoder_accept(in, LITERAL("null")))
        return (struct datum){0};
    const bool truth = decoder_accept(in, LITERAL("true"));
    return truth || decoder_accept(in, LITERAL("false")) ? datum_boolean(truth) : read_token(in);
}

struct datum json_read(struct decoder *in) {
    const struct datum value = read_value(in);
    skip_spaces(in);
    return value;
}

double json_member_number(struct slice json, struct slice name) {
    json = slice_trim(json);
    if (!slice_accept(&json, '{'))
        return NAN;
    SCOPED(arena) arena = {0};
    struct decoder label = {.arena = &arena};
    struct datum member = {0};
    size_t depth = 1;
    while (json.length > 0 && depth > 0) {
        const struct slice token = json_scan(&json).text;
        const char first = token.data[0];
        if (first == '"')
            label.rest = token;
        else if (first == '{' || first == '[')
            depth++;
        else if (first == '}' || first == ']')
            depth--;
        else if (first == ':' && depth == 1 && slice_equal(read_token(&label).text, name))
            member = read_token(&(struct decoder){.rest = json, .arena = &arena});
    }
    const bool is_number = member.kind == DATUM_INTEGER || member.kind == DATUM_FLOAT;
    return depth == 0 && json.length == 0 && is_number ? number_to_double(member.text)
                                                       : (double)NAN;
}
