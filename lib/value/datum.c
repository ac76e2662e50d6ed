#include "value/datum.h"

#include "base/text.h"
#include "value/civil_time.h"

#include <inttypes.h>

bool decoder_take(struct decoder *decoder, size_t length, struct slice *bytes) {
    if (length > decoder->rest.length)
        return false;
    *bytes = (struct slice){decoder->rest.data, length};
    decoder->rest = slice_from(decoder->rest, length);
    return true;
}

bool decoder_take_big_endian(struct decoder *decoder, size_t length, uint64_t *number) {
    struct slice bytes = {0};
    const bool ok = decoder_take(decoder, length, &bytes);
    *number = 0;
    for (size_t i = 0; i < bytes.length; i++)
        *number = *number << 8 | (unsigned char)bytes.data[i];
    return ok;
}

bool decoder_take_little_endian(struct decoder *decoder, size_t length, uint64_t *number) {
    const bool ok = decoder_take_big_endian(decoder, length, number);
    *number = length > 0 ? __builtin_bswap64(*number) >> (64 - 8 * length) : 0;
    return ok;
}

bool decoder_accept(struct decoder *decoder, struct slice expected) {
    struct slice taken;
    return slice_starts(decoder->rest, expected) && decoder_take(decoder, expected.length, &taken);
}

bool decoder_append(struct decoder *decoder, struct datum *container, struct datum item) {
    if (++decoder->items > DECODE_MAX_ITEMS)
        return false;
    datum_append(container, item, decoder->arena);
    return true;
}

bool decoder_add_field(struct decoder *decoder, struct datum *map, struct slice name,
                       struct datum value) {
    return decoder_append(decoder, map, datum_text(name)) && decoder_append(decoder, map, value);
}

static bool weigh(const struct datum *datum, size_t depth, size_t *items, size_t *bytes) {
    if (depth > DECODE_MAX_DEPTH || ++*items > DECODE_MAX_ITEMS ||
        (*bytes += datum->text.length) > DECODE_MAX_BYTES)
        return false;
    for (size_t i = 0; datum->kind >= DATUM_LIST && i < datum->count; i++)
        if (!weigh(&datum->items[i], depth + 1, items, bytes))
            return false;
    return true;
}

bool datum_is_bounded(const struct datum *datum) {
    return weigh(datum, 0, &(size_t){0}, &(size_t){0});
}

enum { FIRST_CAPACITY = 4 };

struct datum datum_integer(int64_t number, struct arena *arena) {
    return (struct datum){.kind = DATUM_INTEGER,
                          .text = slice_of(arena_printf(arena, "%" PRId64, number))};
}

struct datum datum_float_of_bits(uint64_t bits, size_t width) {
    const union {
        uint32_t bits;
        float real;
    } narrow = {(uint32_t)bits};
    const union {
        uint64_t bits;
        double real;
    } wide = {bits};
    return (struct datum){.kind = DATUM_FLOAT,
                          .bits = (uint8_t)(8 * width),
                          .real = width == 4 ? (double)narrow.real : wide.real};
}

bool datum_from_digits(struct slice text, struct datum *integer) {
    const size_t first = slice_starts(text, LITERAL("-"));
    for (size_t i = first; i < text.length; i++)
        if (text.data[i] < '0' || text.data[i] > '9')
            return false;
    *integer = (struct datum){.kind = DATUM_INTEGER, .text = text};
    return text.length > first;
}

bool datum_as_int64(const struct datum *integer, int64_t *number) {
    const bool is_negative = slice_starts(integer->text, LITERAL("-"));
    *number = 0;
    for (size_t i = is_negative; i < integer->text.length; i++) {
        const int digit = integer->text.data[i] - '0';
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, is_negative ? -digit : digit, number))
            return false;
    }
    return true;
}

void datum_append(struct datum *container, struct datum item, struct arena *arena) {
    const size_t count = container->count;
    if (count == 0 || (count >= FIRST_CAPACITY && powerof2(count))) {
        struct datum *items = arena_allocate(arena, MAX(count * 2, FIRST_CAPACITY), sizeof item);
        container->items = count > 0 ? memcpy(items, container->items, count * sizeof item) : items;
    }
    container->items[container->count++] = item;
}

const struct datum *datum_get(const struct datum *map, struct slice name) {
    for (size_t i = 0; map->kind == DATUM_MAP && i + 1 < map->count; i += 2)
        if ((map->items[i].kind == DATUM_TEXT || map->items[i].kind == DATUM_SYMBOL) &&
            slice_equal(map->items[i].text, name))
            return &map->items[i + 1];
    return NULL;
}

const char *datum_kind_name(enum datum_kind kind) {
    return (const char *[]){"null",
                            "a boolean",
                            "an integer",
                            "a float",
                            "a decimal",
                            "a string",
                            "a symbol",
                            "bytes",
                            "a UUID",
                            "a date",
                            "a time of day",
                            "a time without a zone",
                            "a time with a zone",
                            "an interval",
                            "a list",
                            "a map"}[kind];
}

void datum_add_iso_time(struct buffer *out, const struct datum *moment, int digits) {
    const struct civil_time time = civil_from_micros(moment->micros);
    if (moment->kind != DATUM_TIME)
        civil_add_date(out, time);
    if (moment->kind >= DATUM_TIMESTAMP)
        buffer_add_char(out, 'T');
    if (moment->kind != DATUM_DATE)
        civil_add_clock(out, time, time.micro > 0 ? digits : 0);
    if (moment->kind == DATUM_INSTANT)
        buffer_add_char(out, 'Z');
}

static void show_time(struct buffer *out, const struct datum *datum) {
    buffer_printf(
        out, "%s(",
        (const char *[]){"date", "time", "timestamp", "instant"}[datum->kind - DATUM_DATE]);
    datum_add_iso_time(out, datum, 6);
    buffer_add_char(out, ')');
}

struct shown show_float(double real) {
    struct shown shown = show("%.15g", real);
    for (int digits = 16; digits <= 17 && strtod(shown.text, NULL) != real; digits++)
        shown = show("%.*g", digits, real);
    return shown;
}

static void add_float(struct buffer *out, double real) {
    const struct shown shown = show_float(real);
    buffer_printf(out, "%s%s", shown.text, strpbrk(shown.text, ".en") == NULL ? ".0" : "");
}

static void show_items(struct buffer *out, const struct datum *datum) {
    const bool is_map = datum->kind == DATUM_MAP;
    text_add_printable(out, datum->text);
    buffer_add_char(out, is_map ? '{' : '[');
    for (size_t i = 0; i < datum->count; i++) {
        if (i > 0)
            buffer_add(out, is_map && i % 2 == 1 ? LITERAL(": ") : LITERAL(", "));
        datum_show(out, &datum->items[i]);
    }
    buffer_add_char(out, is_map ? '}' : ']');
}

void datum_show(struct buffer *out, const struct datum *datum) {
    switch (datum->kind) {
    case DATUM_NULL:
    case DATUM_BOOLEAN:
        buffer_add(out, slice_of(datum->kind == DATUM_NULL ? "null"
                                 : datum->truth            ? "true"
                                                           : "false"));
        break;
    case DATUM_FLOAT:
        if (datum->text.length == 0)
            add_float(out, datum->real);
        text_add_printable(out, datum->text);
        break;
    case DATUM_INTEGER:
    case DATUM_SYMBOL:
        buffer_add(out, datum->kind == DATUM_SYMBOL ? LITERAL(":") : LITERAL(""));
        text_add_printable(out, datum->text);
        break;
    case DATUM_DECIMAL:
        buffer_add(out, LITERAL("decimal("));
        text_add_printable(out, datum->text);
        buffer_add_char(out, ')');
        break;
    case DATUM_TEXT:
        text_add_quoted(out, datum->text);
        break;
    case DATUM_BYTES:
    case DATUM_UUID:
        buffer_add(out, datum->kind == DATUM_UUID ? LITERAL("uuid(") : LITERAL("bytes("));
        text_add_hex(out, datum->text);
        buffer_add_char(out, ')');
        break;
    case DATUM_INTERVAL:
        buffer_printf(out, "interval(%d months %d days %" PRId64 " us)", datum->months, datum->days,
                      datum->micros);
        break;
    case DATUM_LIST:
    case DATUM_MAP:
        show_items(out, datum);
        break;
    default:
        show_time(out, datum);
    }
}
