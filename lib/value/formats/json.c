#include "value/formats/json.h"

#include "base/text.h"
#include "value/json.h"

#include <ctype.h>
#include <jansson.h>
#include <math.h>

static bool write_items(const struct datum *datum, struct buffer *out, struct error *why) {
    const bool is_map = datum->kind == DATUM_MAP;
    buffer_add_char(out, is_map ? '{' : '[');
    for (size_t i = 0; i < datum->count; i++) {
        if (i > 0)
            buffer_add_char(out, is_map && i % 2 == 1 ? ':' : ',');
        if (!json_write(&datum->items[i], out, why))
            return false;
    }
    buffer_add_char(out, is_map ? '}' : ']');
    return true;
}

bool json_write(const struct datum *datum, struct buffer *out, struct error *why) {
    switch (datum->kind) {
    case DATUM_TEXT:
        json_add_string(out, datum->text);
        return true;
    case DATUM_INTEGER:
    case DATUM_FLOAT:
    case DATUM_DECIMAL:
        if (datum->text.length == 0 && isfinite(datum->real))
            break;
        buffer_add(out, datum->text);
        return isdigit((unsigned char)out->data[out->length - 1]) && datum->text.length > 0
                   ? true
                   : failure(why, ERROR_FAILED, "JSON cannot hold NaN or an infinite number");
    case DATUM_LIST:
    case DATUM_MAP:
        return write_items(datum, out, why);
    case DATUM_NULL:
    case DATUM_BOOLEAN:
        break;
    default:
        return failure(why, ERROR_FAILED, "JSON cannot hold %s", datum_kind_name(datum->kind));
    }
    datum_show(out, datum);
    return true;
}

static void skip_spaces(struct decoder *decoder) {
    while (decoder->rest.length > 0 && memchr(" \t\r\n", decoder->rest.data[0], 4) != NULL)
        decoder->rest = slice_from(decoder->rest, 1);
}

static bool accept_mark(struct decoder *decoder, char mark) {
    skip_spaces(decoder);
    return decoder_accept(decoder, (struct slice){&mark, 1});
}

/* The opening quote has been read. */
static bool read_string(struct decoder *decoder, struct datum *out) {
    const struct slice rest = decoder->rest;
    size_t end = 0;
    bool has_escapes = false;
    for (; end < rest.length && rest.data[end] != '"'; end++) {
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
    const char *start = decoder->rest.data;
    while (decoder->rest.length > 0 && isdigit((unsigned char)decoder->rest.data[0]))
        decoder->rest = slice_from(decoder->rest, 1);
    return decoder->rest.data > start;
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
