#include "value/formats/json.h"

#include "base/text.h"
#include "value/json.h"

#include <ctype.h>
#include <jansson.h>
#include <math.h>

bool json_write_items(const struct datum *datum, datum_writer *write_item, struct buffer *out,
                      struct error *why) {
    const bool is_map = datum->kind == DATUM_MAP;
    buffer_add_char(out, is_map ? '{' : '[');
    for (size_t i = 0; i < datum->count; i += is_map ? 2 : 1) {
        const struct datum *item = &datum->items[i];
        if (i > 0)
            buffer_add_char(out, ',');
        if (is_map) {
            if (item->kind != DATUM_TEXT)
                return failure(why, ERROR_FAILED, "JSON cannot name a field with %s",
                               datum_kind_name(item->kind));
            json_add_string(out, item++->text);
            buffer_add_char(out, ':');
        }
        if (!write_item(item, out, why))
            return false;
    }
    buffer_add_char(out, is_map ? '}' : ']');
    return true;
}

/* NaN and Infinity are spelled with a letter at the end. */
static bool write_number(const struct datum *number, struct buffer *out, struct error *why) {
    const struct slice text = number->text;
    if (text.length > 0 && isdigit((unsigned char)text.data[text.length - 1]))
        buffer_add(out, text);
    else if (text.length == 0 && isfinite(number->real))
        datum_show(out, number);
    else
        return failure(why, ERROR_FAILED, "JSON cannot hold NaN or an infinite number");
    return true;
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

bool json_write(const struct datum *datum, struct buffer *out, struct error *why) {
    switch (datum->kind) {
    case DATUM_NULL:
        buffer_add(out, LITERAL("null"));
        return true;
    case DATUM_BOOLEAN:
        buffer_add(out, datum->truth ? LITERAL("true") : LITERAL("false"));
        return true;
    case DATUM_TEXT:
        json_add_string(out, datum->text);
        return true;
    case DATUM_BYTES:
        add_node_buffer(out, datum->text);
        return true;
    case DATUM_INTEGER:
    case DATUM_FLOAT:
    case DATUM_DECIMAL:
        return write_number(datum, out, why);
    case DATUM_LIST:
    case DATUM_MAP:
        return json_write_items(datum, json_write, out, why);
    default:
        return failure(why, ERROR_FAILED, "JSON cannot hold %s", datum_kind_name(datum->kind));
    }
}

static bool is_space(char byte) {
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

static void skip_spaces(struct decoder *decoder) {
    while (decoder->rest.length > 0 && is_space(decoder->rest.data[0]))
        decoder->rest = slice_from(decoder->rest, 1);
}

static bool accept_mark(struct decoder *decoder, char mark) {
    skip_spaces(decoder);
    return slice_accept(&decoder->rest, mark);
}

/* The opening quote has been read. */
static bool read_string(struct decoder *decoder, struct datum *out) {
    const struct slice rest = decoder->rest;
    size_t end = 0;
    bool has_escapes = false;
    for (; end < rest.length && rest.data[end] != '"'; end++) {
        if ((unsigned char)rest.data[end] < ' ')
            return false;
        has_escapes |= rest.data[end] == '\\';
        end += rest.data[end] == '\\';
    }
    if (end >= rest.length)
        return false;
    decoder->rest = slice_from(rest, end + 1);
    *out = datum_text((struct slice){rest.data, end});
    if (!has_escapes)
        return true;
    json_t *string = json_loadb(rest.data - 1, end + 2, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    const bool ok = string != NULL;
    out->text = arena_slice(decoder->arena,
                            (struct slice){json_string_value(string), json_string_length(string)});
    json_decref(string);
    return ok;
}

static bool skip_digits(struct decoder *decoder) {
    return slice_take_digits(&decoder->rest, SIZE_MAX).length > 0;
}

static bool read_number(struct decoder *decoder, struct datum *out) {
    const char *start = decoder->rest.data;
    decoder_accept(decoder, LITERAL("-"));
    bool ok = decoder_accept(decoder, LITERAL("0")) || skip_digits(decoder);
    const char *whole_end = decoder->rest.data;
    if (decoder_accept(decoder, LITERAL(".")))
        ok &= skip_digits(decoder);
    if (decoder_accept(decoder, LITERAL("e")) || decoder_accept(decoder, LITERAL("E"))) {
        if (!decoder_accept(decoder, LITERAL("+")))
            decoder_accept(decoder, LITERAL("-"));
        ok &= skip_digits(decoder);
    }
    *out = (struct datum){.kind = decoder->rest.data == whole_end ? DATUM_INTEGER : DATUM_FLOAT,
                          .text = {start, (size_t)(decoder->rest.data - start)}};
    if (out->kind == DATUM_FLOAT)
        out->real = strtod(arena_slice(decoder->arena, out->text).data, NULL);
    return ok;
}

static bool read_value(struct decoder *decoder, struct datum *out);

static bool read_items(struct decoder *decoder, enum datum_kind kind, char close,
                       struct datum *out) {
    *out = (struct datum){.kind = kind};
    if (accept_mark(decoder, close))
        return true;
    if (!decoder_enter(decoder))
        return false;
    do {
        struct datum item;
        if (kind == DATUM_MAP && !(accept_mark(decoder, '"') && read_string(decoder, &item) &&
                                   decoder_append(decoder, out, item) && accept_mark(decoder, ':')))
            return false;
        if (!read_value(decoder, &item) || !decoder_append(decoder, out, item))
            return false;
    } while (accept_mark(decoder, ','));
    decoder_leave(decoder);
    return accept_mark(decoder, close);
}

static bool read_value(struct decoder *decoder, struct datum *out) {
    if (accept_mark(decoder, '"'))
        return read_string(decoder, out);
    if (accept_mark(decoder, '{'))
        return read_items(decoder, DATUM_MAP, '}', out);
    if (accept_mark(decoder, '['))
        return read_items(decoder, DATUM_LIST, ']', out);
    *out = (struct datum){0};
    if (decoder_accept(decoder, LITERAL("null")))
        return true;
    out->kind = DATUM_BOOLEAN;
    out->truth = decoder_accept(decoder, LITERAL("true"));
    return out->truth || decoder_accept(decoder, LITERAL("false")) || read_number(decoder, out);
}

bool json_read(struct decoder *decoder, struct datum *out) {
    const bool ok = read_value(decoder, out);
    skip_spaces(decoder);
    return ok;
}
