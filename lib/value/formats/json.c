#include "value/formats/json.h"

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

/* A string or a number. */
static bool read_token(struct decoder *decoder, struct datum *out) {
    skip_spaces(decoder);
    if (decoder->rest.length == 0)
        return false;
    const struct json_token token = json_scan(&decoder->rest);
    const struct slice text = token.text;
    if (token.kind == SCANNED_PLAIN_STRING) {
        *out = datum_text((struct slice){text.data + 1, text.length - 2});
    } else if (token.kind == SCANNED_INTEGER) {
        *out = (struct datum){.kind = DATUM_INTEGER, .text = text};
    } else if (token.kind == SCANNED_FLOAT) {
        *out = (struct datum){.kind = DATUM_FLOAT, .text = text};
        out->real = strtod(arena_slice(decoder->arena, text).data, NULL);
    } else if (token.kind == SCANNED_ESCAPED_STRING) {
        json_t *string = json_loadb(text.data, text.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
        if (string == NULL)
            return false;
        const struct slice plain = {json_string_value(string), json_string_length(string)};
        *out = datum_text(arena_slice(decoder->arena, plain));
        json_decref(string);
    } else {
        return false;
    }
    return true;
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
        if (kind == DATUM_MAP && !(read_token(decoder, &item) && item.kind == DATUM_TEXT &&
                                   decoder_append(decoder, out, item) && accept_mark(decoder, ':')))
            return false;
        if (!read_value(decoder, &item) || !decoder_append(decoder, out, item))
            return false;
    } while (accept_mark(decoder, ','));
    decoder_leave(decoder);
    return accept_mark(decoder, close);
}

static bool read_value(struct decoder *decoder, struct datum *out) {
    if (accept_mark(decoder, '{'))
        return read_items(decoder, DATUM_MAP, '}', out);
    if (accept_mark(decoder, '['))
        return read_items(decoder, DATUM_LIST, ']', out);
    *out = (struct datum){0};
    if (decoder_accept(decoder, LITERAL("null")))
        return true;
    out->kind = DATUM_BOOLEAN;
    out->truth = decoder_accept(decoder, LITERAL("true"));
    return out->truth || decoder_accept(decoder, LITERAL("false")) || read_token(decoder, out);
}

bool json_read(struct decoder *decoder, struct datum *out) {
    const bool ok = read_value(decoder, out);
    skip_spaces(decoder);
    return ok;
}
