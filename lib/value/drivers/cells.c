/* Reads PostgreSQL's text output, with DateStyle ISO, IntervalStyle postgres and hex bytea. */
#include "base/text.h"
#include "value/civil_time.h"
#include "value/driver.h"
#include "value/formats/json.h"

#include <ctype.h>

bool cell_as_boolean(struct slice text, struct arena *arena, struct datum *out, struct error *why) {
    (void)arena, (void)why;
    out->kind = DATUM_BOOLEAN;
    out->truth = slice_starts(text, LITERAL("t"));
    return true;
}

bool cell_as_integer(struct slice text, struct arena *arena, struct datum *out, struct error *why) {
    (void)arena, (void)why;
    out->kind = DATUM_INTEGER;
    out->text = text;
    return true;
}

bool cell_as_float(struct slice text, struct arena *arena, struct datum *out, struct error *why) {
    (void)why;
    out->kind = DATUM_FLOAT;
    out->text = text;
    out->real = strtod(arena_copy(arena, text.data, text.length), NULL);
    return true;
}

/* Rounding to a double first would now and then give the float next to the right one. */
bool cell_as_float32(struct slice text, struct arena *arena, struct datum *out, struct error *why) {
    (void)why;
    out->kind = DATUM_FLOAT;
    out->text = text;
    out->real = (double)strtof(arena_slice(arena, text).data, NULL);
    return true;
}

bool cell_as_decimal(struct slice text, struct arena *arena, struct datum *out, struct error *why) {
    (void)arena, (void)why;
    *out = (struct datum){.kind = DATUM_DECIMAL, .text = text};
    return true;
}

static struct slice from_hex(struct slice digits, struct arena *arena) {
    char *bytes = arena_allocate(arena, digits.length / 2 + 1, 1);
    size_t length = 0;
    for (size_t at = 0; at + 1 < digits.length; at += 2) {
        at += digits.data[at] == '-';
        bytes[length++] = (char)(hex_value(digits.data[at]) * 16 + hex_value(digits.data[at + 1]));
    }
    return (struct slice){bytes, length};
}

bool cell_as_uuid(struct slice text, struct arena *arena, struct datum *out, struct error *why) {
    (void)why;
    *out = (struct datum){.kind = DATUM_UUID, .text = from_hex(text, arena)};
    return true;
}

bool cell_as_bytes(struct slice text, struct arena *arena, struct datum *out, struct error *why) {
    (void)why;
    *out = (struct datum){.kind = DATUM_BYTES,
                          .text = from_hex(slice_from(text, strlen("\\x")), arena)};
    return true;
}

static int64_t take_number(struct decoder *text) {
    int64_t number = 0;
    for (; text->rest.length > 0 && isdigit((unsigned char)text->rest.data[0]);
         text->rest = slice_from(text->rest, 1))
        number = number * 10 + (text->rest.data[0] - '0');
    return number;
}

/* "09", "09:30" or "09:30:00.25", as seconds and their fraction. */
static int64_t take_clock(struct decoder *text, int64_t *micros) {
    int64_t seconds = take_number(text) * 3600;
    for (int unit = 60; unit > 0 && decoder_accept(text, LITERAL(":")); unit /= 60)
        seconds += take_number(text) * unit;
    *micros = 0;
    if (decoder_accept(text, LITERAL("."))) {
        const char *start = text->rest.data;
        *micros = take_number(text);
        for (ptrdiff_t digits = text->rest.data - start; digits < 6; digits++)
            *micros *= 10;
    }
    return seconds;
}

static int take_sign(struct decoder *text) {
    decoder_accept(text, LITERAL("+"));
    return decoder_accept(text, LITERAL("-")) ? -1 : 1;
}

/* "2026-01-01", perhaps with " 09:30:00.25", and perhaps with "+05:30" after that. */
static bool read_moment(enum datum_kind kind, struct slice cell, struct datum *out,
                        struct error *why) {
    struct decoder text = {.rest = cell};
    struct civil_time date = {.year = (int)take_number(&text)};
    date.month = decoder_accept(&text, LITERAL("-")) ? (int)take_number(&text) : 0;
    date.day = decoder_accept(&text, LITERAL("-")) ? (int)take_number(&text) : 0;
    int64_t seconds = 0, micros = 0, offset = 0, unused;
    if (decoder_accept(&text, LITERAL(" ")))
        seconds = take_clock(&text, &micros);
    const int sign = take_sign(&text);
    offset = sign * take_clock(&text, &unused);
    if (text.rest.length > 0 || date.year == 0 || date.year > 290000)
        return failure(why, ERROR_FAILED, "the driver's dates cannot hold %s",
                       show_quoted(cell).text);
    *out = (struct datum){.kind = kind,
                          .micros =
                              civil_to_micros(date) + (seconds - offset) * MICROS_A_SECOND + micros,
                          .offset = (int32_t)offset};
    return true;
}

bool cell_as_date(struct slice text, struct arena *arena, struct datum *out, struct error *why) {
    (void)arena;
    return read_moment(DATUM_DATE, text, out, why);
}

bool cell_as_timestamp(struct slice text, struct arena *arena, struct datum *out,
                       struct error *why) {
    (void)arena;
    return read_moment(DATUM_TIMESTAMP, text, out, why);
}

bool cell_as_instant(struct slice text, struct arena *arena, struct datum *out, struct error *why) {
    (void)arena;
    return read_moment(DATUM_INSTANT, text, out, why);
}

bool cell_as_time(struct slice text, struct arena *arena, struct datum *out, struct error *why) {
    (void)arena;
    int64_t micros;
    const int64_t seconds = take_clock(&(struct decoder){.rest = text}, &micros);
    *out = (struct datum){.kind = DATUM_TIME, .micros = seconds * MICROS_A_SECOND + micros};
    return out->micros < MICROS_A_DAY ||
           failure(why, ERROR_FAILED, "the driver's times cannot hold 24:00:00");
}

/* "1 year 2 mons -3 days +04:05:06.7", of which any part may be left out. */
bool cell_as_interval(struct slice text, struct arena *arena, struct datum *out,
                      struct error *why) {
    (void)arena;
    *out = (struct datum){.kind = DATUM_INTERVAL};
    if (memmem(text.data, text.length, "inf", 3) != NULL)
        return failure(why, ERROR_FAILED, "the driver's intervals cannot be infinite");
    while (text.length > 0) {
        struct decoder word = {.rest = slice_split(&text, ' ')};
        const int64_t sign = take_sign(&word);
        int64_t micros;
        if (text.length == 0) {
            const int64_t seconds = take_clock(&word, &micros);
            out->micros = sign * seconds * MICROS_A_SECOND + sign * micros;
            break;
        }
        const struct slice unit = slice_split(&text, ' ');
        const int64_t amount = sign * take_number(&word);
        if (slice_starts(unit, LITERAL("day")))
            out->days = (int32_t)amount;
        else
            out->months += (int32_t)(slice_starts(unit, LITERAL("year")) ? amount * 12 : amount);
    }
    return true;
}

bool cell_as_json(struct slice text, struct arena *arena, struct datum *out, struct error *why) {
    return json_read(&(struct decoder){.rest = text, .arena = arena}, out) ||
           failure(why, ERROR_FAILED,
                   "its JSON is nested deeper than %d levels, is too large, or holds half of a "
                   "surrogate pair",
                   DECODE_MAX_DEPTH);
}
