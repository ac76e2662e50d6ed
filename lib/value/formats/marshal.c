#include "value/formats/marshal.h"

#include <ctype.h>
#include <math.h>

enum { LINKED_SYMBOLS = 64, FIXNUM_LIMIT = 1 << 30, LONG_ROOM = 5 };

struct marshal_writer {
    struct buffer *out;
    struct error *why;
    size_t symbol_count;
    char utf8_mark[4];     /* as it is repeated, once E has a one-byte link; else zero */
    struct slice *symbols; /* the first LINKED_SYMBOLS; later ones are spelled out each time */
};

/* Marshal's packed number: one byte if it is small, else a count and that many bytes. */
static inline size_t pack_long(char room[static LONG_ROOM], int64_t number) {
    if (number > -124 && number < 123) {
        room[0] = (char)(number == 0 ? 0 : number > 0 ? number + 5 : number - 5);
        return 1;
    }
    int length = 0;
    for (; number != 0 && number != -1 && length < LONG_ROOM - 1; number >>= 8)
        room[++length] = (char)number;
    room[0] = (char)(number == 0 ? length : -length);
    return (size_t)length + 1;
}

static inline void add_tagged(struct buffer *out, char tag, int64_t number) {
    char *room = buffer_reserve(out, 1 + LONG_ROOM);
    room[0] = tag;
    out->length += 1 + pack_long(room + 1, number);
}

static void add_long(struct buffer *out, size_t number) {
    const size_t length = pack_long(buffer_reserve(out, LONG_ROOM), (int64_t)number);
    out->length += length;
}

static inline void add_bytes(struct buffer *out, char tag, struct slice bytes) {
    add_tagged(out, tag, (int64_t)bytes.length);
    buffer_add(out, bytes);
}

static void add_utf8_mark(struct marshal_writer *writer);

/* `sigil` is "@" for an instance variable, and else empty. */
static void spell_symbol(struct marshal_writer *writer, struct slice sigil, struct slice name) {
    unsigned char all_bits = 0;
    for (size_t i = 0; i < name.length; i++)
        all_bits |= (unsigned char)name.data[i];
    const bool is_ascii = isascii(all_bits);
    if (!is_ascii)
        buffer_add_char(writer->out, 'I');
    add_tagged(writer->out, ':', (int64_t)(sigil.length + name.length));
    buffer_add(writer->out, sigil);
    buffer_add(writer->out, name);
    if (writer->symbol_count < LINKED_SYMBOLS)
        writer->symbols[writer->symbol_count] = sigil.length > 0 ? LITERAL("") : name;
    writer->symbol_count++;
    if (!is_ascii)
        add_utf8_mark(writer);
}

static inline void add_symbol(struct marshal_writer *writer, struct slice name) {
    for (size_t i = 0; name.length > 0 && i < MIN(writer->symbol_count, LINKED_SYMBOLS); i++) {
        if (slice_equal(writer->symbols[i], name)) {
            add_tagged(writer->out, ';', (int64_t)i);
            return;
        }
    }
    spell_symbol(writer, LITERAL(""), name);
}

static inline void add_class(struct marshal_writer *writer, char tag, struct slice name) {
    buffer_add_char(writer->out, tag);
    add_symbol(writer, name);
}

/* One instance variable, E, which is true for UTF-8. */
static void add_utf8_mark(struct marshal_writer *writer) {
    struct buffer *out = writer->out;
    if (writer->utf8_mark[0] != 0) {
        buffer_add(out, (struct slice){writer->utf8_mark, sizeof writer->utf8_mark});
        return;
    }
    const size_t start = out->length;
    buffer_add_char(out, '\x06');
    add_symbol(writer, LITERAL("E"));
    buffer_add_char(out, 'T');
    if (out->length - start == sizeof writer->utf8_mark)
        memcpy(writer->utf8_mark, out->data + start, sizeof writer->utf8_mark);
}

static inline void add_text(struct marshal_writer *writer, struct slice text) {
    char *room = buffer_reserve(writer->out, 2 + LONG_ROOM);
    room[0] = 'I';
    room[1] = '"';
    const size_t head = 2 + pack_long(room + 2, (int64_t)text.length);
    writer->out->length += head;
    buffer_add(writer->out, text);
    add_utf8_mark(writer);
}

/* Begins a Bignum, and returns the room for its 16-bit words, the lowest first. */
static unsigned char *add_bignum(struct buffer *out, bool is_negative, size_t words) {
    buffer_add_char(out, 'l');
    add_tagged(out, is_negative ? '-' : '+', (int64_t)words);
    char *room = buffer_reserve(out, 2 * words);
    out->length += 2 * words;
    return (unsigned char *)room;
}

static void add_int64(struct buffer *out, int64_t number) {
    if (number >= -FIXNUM_LIMIT && number < FIXNUM_LIMIT) {
        add_tagged(out, 'i', number);
        return;
    }
    const uint64_t size = number < 0 ? -(uint64_t)number : (uint64_t)number;
    const size_t words = 4 - (size_t)__builtin_clzll(size) / 16;
    memcpy(add_bignum(out, number < 0, words), &(uint64_t){htole64(size)}, 2 * words);
}

static void add_integer(struct buffer *out, const struct datum *integer) {
    int64_t small;
    if (datum_as_int64(integer, &small)) {
        add_int64(out, small);
        return;
    }
    SCOPED(buffer) size = {0};
    big_integer_add_magnitude(&size, integer->text, LOWEST_BYTE_FIRST);
    if (size.length % 2 == 1)
        buffer_add_char(&size, '\0');
    memcpy(add_bignum(out, integer->text.data[0] == '-', size.length / 2), size.data, size.length);
}

static void add_float(struct buffer *out, double real, struct slice spelling) {
    if (!isfinite(real))
        add_bytes(out, 'f', slice_of(isnan(real) ? "nan" : real > 0 ? "inf" : "-inf"));
    else if (spelling.length > 0 && spelling.length <= strlen("-1.2345678901234567e-308"))
        add_bytes(out, 'f', spelling);
    else /* Ruby drops the digits of a longer spelling, and may then round the other way. */
        add_bytes(out, 'f', slice_of(show_float(real).text));
}

/* The number before the colon is only the least room that BigDecimal sets aside. */
static void add_decimal(struct marshal_writer *writer, struct slice text) {
    add_class(writer, 'u', LITERAL("BigDecimal"));
    add_long(writer->out, strlen("18:") + text.length);
    buffer_add(writer->out, LITERAL("18:"));
    buffer_add(writer->out, text);
}

static void add_date(struct marshal_writer *writer, int64_t micros) {
    const int64_t lag = civil_julian_lag(micros);
    const int64_t day = floor_divide(micros, MICROS_A_DAY) + JULIAN_DAY_OF_1970 + lag;
    if (lag != 0 && day >= JULIAN_DAY_OF_REFORM)
        datum_refuse(writer->why, "Ruby's calendar has no days from 1582-10-05 to 1582-10-14");
    add_class(writer, 'U', LITERAL("Date"));
    add_tagged(writer->out, '[', 6);
    const int64_t fields[] = {0, day, 0, 0,
                              0}; /* the era, the day, seconds, nanoseconds, the offset */
    for (size_t i = 0; i < LENGTH(fields); i++)
        add_tagged(writer->out, 'i', fields[i]);
    add_bytes(writer->out, 'f', LITERAL("2299161"));
}

/* Two words of bit fields, and then by how much the year lies outside of its field, if it does. */
static void add_utc_time(struct marshal_writer *writer, struct civil_time time) {
    const uint32_t is_utc = 3U << 30;
    const int year = time.year - MARSHAL_FIRST_YEAR, held = MAX(MIN(year, MARSHAL_YEAR_MASK), 0);
    const uint32_t excess = (uint32_t)abs(year - held);
    const uint32_t words[] = {
        htole32(is_utc |
                (uint32_t)(held << 14 | (time.month - 1) << 10 | time.day << 5 | time.hour)),
        htole32((uint32_t)time.minute << 26 | (uint32_t)(time.second << 20 | time.micro))};
    add_class(writer, 'u', LITERAL("Time"));
    add_long(writer->out, sizeof words + (excess > 0 ? 1 + sizeof excess : 0));
    buffer_add(writer->out, (struct slice){(const char *)words, sizeof words});
    if (excess > 0) {
        add_long(writer->out, sizeof excess);
        buffer_add(writer->out,
                   (struct slice){(const char *)&(uint32_t){htole32(excess)}, sizeof excess});
    }
}

/* The time in UTC, the zone's name, and the time on the zone's clocks. */
static void add_instant(struct marshal_writer *writer, int64_t micros) {
    const struct civil_time time = civil_from_micros(micros);
    add_class(writer, 'U', LITERAL(MARSHAL_TIME_WITH_ZONE));
    add_tagged(writer->out, '[', 3);
    add_utc_time(writer, time);
    add_text(writer, LITERAL("UTC"));
    add_utc_time(writer, time);
}

/* Whole seconds and some microseconds, as a Float only if they have a fraction. */
static void add_seconds(struct buffer *out, int64_t whole, int64_t micros) {
    if (micros % MICROS_A_SECOND == 0)
        add_int64(out, whole + micros / MICROS_A_SECOND);
    else
        add_float(out, (double)whole + (double)micros / 1e6, LITERAL(""));
}

/* As Duration.parse builds it from PostgreSQL's ISO 8601 text: zero parts are left out. */
static void add_duration(struct marshal_writer *writer, const struct datum *interval) {
    static const int64_t seconds_in[INTERVAL_PARTS - 1] = {31556952, 2629746, 86400, 3600, 60};
    const int64_t rest = interval->micros % (60 * MICROS_A_SECOND);
    int64_t parts[INTERVAL_PARTS], count = 0, total = 0;
    interval_split(interval, parts);
    for (size_t i = 0; i < LENGTH(seconds_in); i++) {
        count += parts[i] != 0;
        total += parts[i] * seconds_in[i];
    }
    const bool has_seconds = rest != 0 || count == 0;
    add_class(writer, 'o', LITERAL(MARSHAL_DURATION));
    add_long(writer->out, 3);
    add_symbol(writer, LITERAL("@variable"));
    buffer_add_char(writer->out, interval->months != 0 || interval->days != 0 ? 'T' : 'F');
    add_symbol(writer, LITERAL("@parts"));
    add_tagged(writer->out, '{', count + has_seconds);
    for (size_t i = 0; i < INTERVAL_PARTS; i++) {
        const bool is_seconds = i == LENGTH(seconds_in);
        if (is_seconds ? has_seconds : parts[i] != 0) {
            add_symbol(writer, slice_of(interval_parts[i]));
            add_seconds(writer->out, is_seconds ? 0 : parts[i], is_seconds ? rest : 0);
        }
    }
    add_symbol(writer, LITERAL("@value"));
    add_seconds(writer->out, total, rest);
}

static void write_value(struct marshal_writer *writer, const struct datum *datum);

static void write_items(struct marshal_writer *writer, const struct datum *datum) {
    const bool is_map = datum->kind == DATUM_MAP, has_class = datum->text.length > 0;
    const bool is_object =
        is_map && has_class && !slice_equal(datum->text, LITERAL(MARSHAL_INDIFFERENT_HASH));
    if (has_class)
        add_class(writer, is_object ? 'o' : 'C', datum->text);
    if (!is_object)
        buffer_add_char(writer->out, is_map ? '{' : '[');
    add_long(writer->out, is_map ? datum->count / 2 : datum->count);
    for (size_t i = 0; i < datum->count; i++) {
        if (is_object && i % 2 == 0)
            spell_symbol(writer, LITERAL("@"), datum->items[i].text);
        else
            write_value(writer, &datum->items[i]);
    }
}

static void write_value(struct marshal_writer *writer, const struct datum *datum) {
    const enum datum_kind kind = datum->kind;
    if (kind == DATUM_TEXT)
        add_text(writer, datum->text);
    else if (kind == DATUM_INTEGER)
        add_integer(writer->out, datum);
    else if (kind <= DATUM_BOOLEAN)
        buffer_add(writer->out, kind == DATUM_NULL ? LITERAL("0")
                                : datum->truth     ? LITERAL("T")
                                                   : LITERAL("F"));
    else if (kind == DATUM_FLOAT)
        add_float(writer->out, datum->real, datum->text);
    else if (kind == DATUM_DECIMAL)
        add_decimal(writer, datum->text);
    else if (kind == DATUM_SYMBOL)
        add_symbol(writer, datum->text);
    else if (kind == DATUM_BYTES)
        add_bytes(writer->out, '"', datum->text);
    else if (kind == DATUM_DATE)
        add_date(writer, datum->micros);
    else if (kind == DATUM_INSTANT)
        add_instant(writer, datum->micros);
    else if (kind == DATUM_INTERVAL)
        add_duration(writer, datum);
    else if (kind >= DATUM_LIST)
        write_items(writer, datum);
    else
        datum_refuse(writer->why, "Ruby has no type for %s", datum_kind_name(kind));
}

void marshal_write(const struct datum *datum, struct buffer *out, struct error *why) {
    struct slice symbols[LINKED_SYMBOLS];
    buffer_add(out, LITERAL(MARSHAL_SIGNATURE));
    write_value(&(struct marshal_writer){.out = out, .why = why, .symbols = symbols}, datum);
}
