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
