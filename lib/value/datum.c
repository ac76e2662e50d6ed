#include "value/datum.h"

#include <inttypes.h>

struct datum decoder_fail(struct decoder *in) {
    in->has_failed = true;
    in->rest.length = 0;
    return (struct datum){0};
}

bool decoder_require(struct decoder *in, bool condition) {
    if (!condition)
        decoder_fail(in);
    return condition && !in->has_failed;
}

bool decoder_expect(struct decoder *in, struct slice expected) {
    return decoder_require(in, decoder_accept(in, expected));
}

bool decoder_charge(struct decoder *in, size_t work) {
    return decoder_require(in, (in->items += work) <= DECODE_MAX_ITEMS);
}

bool decoder_accept(struct decoder *in, struct slice expected) {
    return slice_starts(in->rest, expected) && decoder_take(in, expected.length).length > 0;
}

struct slice decoder_take(struct decoder *in, size_t length) {
    if (!decoder_require(in, length <= in->rest.length))
        return LITERAL("");
    in->rest = slice_from(in->rest, length);
    return (struct slice){in->rest.data - length, length};
}

uint64_t decoder_big_endian(struct decoder *in, size_t length) {
    const struct slice bytes = decoder_take(in, length);
    uint64_t number = 0;
    for (size_t i = 0; i < bytes.length; i++)
        number = number << 8 | (unsigned char)bytes.data[i];
    return number;
}

uint64_t decoder_little_endian(struct decoder *in, size_t length) {
    return length > 0 ? __builtin_bswap64(decoder_big_endian(in, length)) >> (64 - 8 * length) : 0;
}

void decoder_append(struct decoder *in, struct datum *container, struct datum item) {
    if (decoder_charge(in, 1))
        datum_append(container, item, in->arena);
}

struct datum decoder_nested(struct decoder *in, item_reader *read) {
    const struct datum item = ++in->depth <= DECODE_MAX_DEPTH ? read(in) : decoder_fail(in);
    in->depth--;
    return in->has_failed ? (struct datum){0} : item;
}

struct datum decoder_items(struct decoder *in, struct datum container, uint64_t count,
                           item_reader *read) {
    for (; count > 0 && !in->has_failed; count--)
        decoder_append(in, &container, decoder_nested(in, read));
    return container;
}

struct datum decoder_recall(struct decoder *in, const struct datum *list, uint64_t index) {
    return index < list->count ? list->items[index] : decoder_fail(in);
}

/* Spelling a number takes time by the square of its length, so that is what it counts as. */
struct datum decoder_big_integer(struct decoder *in, struct slice magnitude, enum byte_order order,
                                 bool is_negative) {
    if (!decoder_charge(in, (magnitude.length / 32) * (magnitude.length / 32)))
        return (struct datum){0};
    return datum_of(DATUM_INTEGER, big_integer_digits(magnitude, order, is_negative, in->arena));
}

/* A few bytes can refer to a long number again and again, so the work counts as items. */
struct datum decoder_decimal(struct decoder *in, struct slice text) {
    enum { LARGEST_SCALE = 16383 }; /* of PostgreSQL's numeric */
    struct number number;
    if (!decoder_charge(in, text.length / 16) || !number_read(text, &number) || number.scale <= 0 ||
        number.scale > LARGEST_SCALE || !decoder_charge(in, (size_t)number.scale / 16))
        return datum_of(DATUM_DECIMAL, text);
    struct buffer plain = {0};
    number_add_plain(&plain, &number, number.scale);
    return datum_of(DATUM_DECIMAL, buffer_move(&plain, in->arena));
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

bool decode_whole(item_reader *read, struct slice bytes, struct arena *arena, struct datum *out) {
    struct decoder in = {.rest = bytes, .arena = arena};
    *out = read(&in);
    return !in.has_failed && in.rest.length == 0 && weigh(out, 0, &(size_t){0}, &(size_t){0});
}

struct datum datum_refuse(struct error *why, const char *format, ...) {
    if (why->kind == ERROR_NONE) {
        FORMAT_INTO(why->message, format);
        why->kind = ERROR_FAILED;
        why->hint[0] = '\0';
    }
    return (struct datum){0};
}

enum { FIRST_CAPACITY = 4 };

bool datum_is_within(const struct datum *datum, int64_t most, int64_t *number) {
    return datum != NULL && datum->kind == DATUM_INTEGER && datum_as_int64(datum, number) &&
           *number >= -most && *number <= most;
}

struct datum datum_integer(int64_t number, struct arena *arena) {
    return datum_of(DATUM_INTEGER, slice_of(arena_printf(arena, "%" PRId64, number)));
}

struct datum datum_float_of_bits(uint64_t bits, size_t width) {
    float narrow;
    double wide;
    memcpy(&narrow, &(uint32_t){(uint32_t)bits}, sizeof narrow);
    memcpy(&wide, &bits, sizeof wide);
    return (struct datum){DATUM_FLOAT, (uint8_t)(8 * width),
                          .real = width == 4 ? (double)narrow : wide};
}

bool datum_from_digits(struct slice text, struct datum *integer) {
    *integer = datum_of(DATUM_INTEGER, text);
    slice_accept(&text, '-');
    return slice_is_digits(text);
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

void datum_add_field(struct datum *map, const char *name, struct datum value, struct arena *arena) {
    datum_append(map, datum_text(slice_of(name)), arena);
    datum_append(map, value, arena);
}

const struct datum *datum_get(const struct datum *map, struct slice name) {
    for (size_t i = 0; map->kind == DATUM_MAP && i + 1 < map->count; i += 2)
        if ((map->items[i].kind == DATUM_TEXT || map->items[i].kind == DATUM_SYMBOL) &&
            slice_equal(map->items[i].text, name))
            return &map->items[i + 1];
    return NULL;
}

const char *const interval_parts[] = {"years", "months", "days", "hours", "minutes", "seconds"};

void interval_split(const struct datum *span, int64_t parts[static INTERVAL_PARTS]) {
    const int64_t seconds = span->micros / MICROS_A_SECOND;
    const int64_t all[] = {span->months / 12, span->months % 12, span->days,
                           seconds / 3600,    seconds / 60 % 60, seconds % 60};
    memcpy(parts, all, sizeof all);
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
    static const char *const openings[DATUM_MAP + 1] = {
        [DATUM_DECIMAL] = "decimal(",     [DATUM_SYMBOL] = ":",
        [DATUM_BYTES] = "bytes(",         [DATUM_UUID] = "uuid(",
        [DATUM_DATE] = "date(",           [DATUM_TIME] = "time(",
        [DATUM_TIMESTAMP] = "timestamp(", [DATUM_INSTANT] = "instant(",
        [DATUM_INTERVAL] = "interval("};
    const enum datum_kind kind = datum->kind;
    const char *opening = openings[kind] != NULL ? openings[kind] : "";
    buffer_add(out, slice_of(opening));
    if (kind <= DATUM_BOOLEAN)
        buffer_add(out, slice_of(kind == DATUM_NULL ? "null" : datum->truth ? "true" : "false"));
    else if (kind == DATUM_FLOAT && datum->text.length == 0)
        add_float(out, datum->real);
    else if (kind <= DATUM_SYMBOL)
        (kind == DATUM_TEXT ? text_add_quoted : text_add_printable)(out, datum->text);
    else if (kind <= DATUM_UUID)
        text_add_hex(out, datum->text);
    else if (kind <= DATUM_INSTANT)
        datum_add_iso_time(out, datum, 6);
    else if (kind == DATUM_INTERVAL)
        buffer_printf(out, "%d months %d days %" PRId64 " us", datum->months, datum->days,
                      datum->micros);
    else
        show_items(out, datum);
    if (strchr(opening, '(') != NULL)
        buffer_add_char(out, ')');
}
