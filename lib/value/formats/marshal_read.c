/* Reads Ruby's Marshal: first the classes that stand for a plain value, which are BigDecimal and
 * those of dates and times, and then the grammar. */
#include "value/big_integer.h"
#include "value/civil_time.h"
#include "value/datum.h"
#include "value/formats/marshal.h"

#include <ctype.h>
#include <math.h>

/* The Ruby classes that stand for a plain value: BigDecimal, and those of dates and times. */

enum { LAST_YEAR = 290000, LAST_JULIAN_DAY = 107700000, MOST_PADDING = 40 };

/* Reads Marshal's packed number, which a Time's own bytes hold too. */
static bool marshal_take_long(struct decoder *decoder, int64_t *number) {
    uint64_t bits;
    if (!decoder_take_little_endian(decoder, 1, &bits))
        return false;
    const int first = bits < 128 ? (int)bits : (int)bits - 256;
    if (abs(first) > 4) {
        *number = first > 0 ? first - 5 : first + 5;
        return true;
    }
    const bool ok = decoder_take_little_endian(decoder, (size_t)abs(first), &bits);
    *number = (int64_t)bits - (first < 0 ? INT64_C(1) << (8 * -first) : 0);
    return ok;
}

static bool is_within(const struct datum *datum, int64_t limit, int64_t *number) {
    return datum != NULL && datum->kind == DATUM_INTEGER && datum_as_int64(datum, number) &&
           *number >= -limit && *number <= limit;
}

/* Adds 0.DIGITS times ten to the power of `point`, with an exponent only if it saves many zeros. */
static void spell_decimal(struct buffer *out, struct slice digits, long point) {
    const long length = (long)digits.length;
    if (point < -MOST_PADDING || point > length + MOST_PADDING) {
        buffer_printf(out, "0.%.*se%ld", (int)length, digits.data, point);
        return;
    }
    for (long at = MIN(point - 1, 0); at < MAX(length, point); at++) {
        if (at == point)
            buffer_add_char(out, '.');
        buffer_add_char(out, (char)(at >= 0 && at < length ? digits.data[at] : '0'));
    }
}

/* A BigDecimal has no scale, so both "18:0.45e1" and "18:4.50" become 4.5. */
static bool read_decimal(struct slice text, struct arena *arena, struct datum *out) {
    slice_split(&text, ':');
    const bool is_negative = slice_starts(text, LITERAL("-"));
    struct slice exponent = slice_from(text, is_negative);
    if (slice_equal(text, LITERAL("NaN")) || slice_equal(exponent, LITERAL("Infinity"))) {
        *out = (struct datum){.kind = DATUM_DECIMAL, .text = text};
        return true;
    }
    const struct slice number = slice_split(&exponent, 'e');
    const char *dot = memchr(number.data, '.', number.length);
    char *digits = arena_allocate(arena, number.length + 1, 1), *end;
    long point = strtol(arena_slice(arena, exponent).data, &end, 10);
    if (number.length == 0 || *end != '\0' || point < INT32_MIN || point > INT32_MAX)
        return false;
    point += dot != NULL ? dot - number.data : (long)number.length;
    size_t length = 0;
    for (const char *at = number.data; at < number.data + number.length; at++) {
        if (length == 0 && *at == '0')
            point--;
        else if (isdigit((unsigned char)*at))
            digits[length++] = *at;
        else if (at != dot)
            return false;
    }
    while (length > 0 && digits[length - 1] == '0')
        length--;
    struct buffer spelled = {0};
    buffer_add(&spelled, is_negative ? LITERAL("-") : LITERAL(""));
    spell_decimal(&spelled, (struct slice){digits, length}, length > 0 ? point : 1);
    *out = (struct datum){.kind = DATUM_DECIMAL, .text = buffer_move(&spelled, arena)};
    return true;
}

/* The bit fields are in UTC whatever the offset. Nanoseconds lie elsewhere, and are dropped. */
static bool read_time(struct slice bytes, const struct datum *offset, struct datum *out) {
    struct decoder fields = {.rest = bytes};
    uint64_t date, clock, excess = 0;
    int64_t length, east;
    if (!decoder_take_little_endian(&fields, 4, &date) || date >> 31 == 0 ||
        !decoder_take_little_endian(&fields, 4, &clock))
        return false;
    if (fields.rest.length > 0 &&
        !(marshal_take_long(&fields, &length) && length >= 0 && length <= 8 &&
          decoder_take_little_endian(&fields, (size_t)length, &excess) && excess <= LAST_YEAR))
        return false;
    const int held = (int)(date >> 14 & MARSHAL_YEAR_MASK);
    const struct civil_time time = {.year = MARSHAL_FIRST_YEAR + held +
                                            (held == 0 ? -(int)excess : (int)excess),
                                    .month = (int)(date >> 10 & 15) + 1,
                                    .day = (int)(date >> 5 & 31),
                                    .hour = (int)(date & 31),
                                    .minute = (int)(clock >> 26),
                                    .second = (int)(clock >> 20 & 63),
                                    .micro = (int)(clock & 0xfffff)};
    if (time.year > LAST_YEAR)
        return false;
    *out = (struct datum){.kind = DATUM_INSTANT,
                          .micros = civil_to_micros(time),
                          .offset = is_within(offset, 86400, &east) ? (int32_t)east : 0};
    return true;
}

static bool read_time_with_zone(const struct datum *fields, struct datum *out) {
    if (fields->count != 3 || fields->items[0].kind != DATUM_INSTANT ||
        fields->items[2].kind != DATUM_INSTANT)
        return false;
    const int64_t utc = fields->items[0].micros,
                  east = fields->items[2].micros / MICROS_A_SECOND - utc / MICROS_A_SECOND;
    *out = (struct datum){.kind = DATUM_INSTANT, .micros = utc, .offset = (int32_t)(east % 86400)};
    return true;
}

/* The Julian calendar's date for that day. Its years are counted from March of 4801 BC here. */
static struct civil_time julian_date(int64_t julian_day) {
    const int days = (int)julian_day + 32082, year = (4 * days + 3) / 1461,
              of_year = days - 1461 * year / 4, month = (5 * of_year + 2) / 153;
    return (struct civil_time){.year = year - 4800 + (month >= 10),
                               .month = (month + 2) % 12 + 1,
                               .day = of_year - (153 * month + 2) / 5 + 1};
}

/* The era, the Julian day, seconds and nanoseconds in UTC, the offset, and the day of reform. */
static bool read_date(const struct datum *fields, enum datum_kind kind, struct datum *out) {
    int64_t era, day, seconds, nanos, east;
    const struct datum *at = fields->items;
    if (fields->count != 6 || !is_within(&at[0], 0, &era) ||
        !is_within(&at[1], LAST_JULIAN_DAY, &day) || day < 0 ||
        !is_within(&at[2], 86400, &seconds) || !is_within(&at[3], 1000000000, &nanos) ||
        !is_within(&at[4], 86400, &east) || at[5].kind != DATUM_FLOAT)
        return false;
    const bool is_julian = day < JULIAN_DAY_OF_REFORM && (double)day < at[5].real;
    *out = (struct datum){.kind = kind,
                          .micros = is_julian ? civil_to_micros(julian_date(day))
                                              : (day - JULIAN_DAY_OF_1970) * MICROS_A_DAY};
    if (kind == DATUM_INSTANT) {
        out->micros += seconds * MICROS_A_SECOND + nanos / 1000;
        out->offset = (int32_t)east;
    }
    return true;
}

static bool read_duration(const struct datum *parts, struct datum *out) {
    enum { YEARS, MONTHS, WEEKS, DAYS, HOURS, MINUTES, SECONDS, UNITS };
    static const char *const names[UNITS] = {"years", "months",  "weeks",  "days",
                                             "hours", "minutes", "seconds"};
    int64_t amounts[UNITS] = {0}, micros = 0;
    for (size_t unit = 0; unit < UNITS; unit++) {
        const struct datum *part = datum_get(parts, slice_of(names[unit]));
        if (unit == SECONDS && part != NULL && part->kind == DATUM_FLOAT && fabs(part->real) < 1e9)
            micros = llround(part->real * 1e6);
        else if (part != NULL &&
                 !is_within(part, unit < HOURS ? 1 << 27 : INT32_MAX, &amounts[unit]))
            return false;
    }
    const int64_t seconds = amounts[HOURS] * 3600 + amounts[MINUTES] * 60 + amounts[SECONDS];
    *out = (struct datum){.kind = DATUM_INTERVAL,
                          .micros = seconds * MICROS_A_SECOND + micros,
                          .days = (int32_t)(amounts[WEEKS] * 7 + amounts[DAYS]),
                          .months = (int32_t)(amounts[YEARS] * 12 + amounts[MONTHS])};
    return true;
}

static bool read_known(const struct datum *object, struct arena *arena, struct datum *out) {
    const struct slice name = object->text;
    const struct datum *value = datum_get(object, LITERAL("value")),
                       *parts = datum_get(object, LITERAL("parts"));
    if (slice_equal(name, LITERAL(MARSHAL_DURATION)))
        return parts != NULL && parts->kind == DATUM_MAP && read_duration(parts, out);
    if (value != NULL && value->kind == DATUM_BYTES)
        return slice_equal(name, LITERAL("Time"))
                   ? read_time(value->text, datum_get(object, LITERAL("offset")), out)
                   : slice_equal(name, LITERAL("BigDecimal")) &&
                         read_decimal(value->text, arena, out);
    if (value == NULL || value->kind != DATUM_LIST)
        return false;
    if (slice_equal(name, LITERAL("Date")))
        return read_date(value, DATUM_DATE, out);
    if (slice_equal(name, LITERAL("DateTime")))
        return read_date(value, DATUM_INSTANT, out);
    return slice_equal(name, LITERAL(MARSHAL_TIME_WITH_ZONE)) && read_time_with_zone(value, out);
}

/* Replaces `object`, a map with a class, by the value that it stands for. An object of any other
 * class, or with unexpected contents, stays as it is. */
static void marshal_simplify(struct datum *object, struct arena *arena) {
    struct datum plain;
    if (read_known(object, arena, &plain))
        *object = plain;
}

bool marshal_is_class_name(const char *name) {
    if (strcmp(name, "Hash") == 0)
        return false;
    for (; isupper((unsigned char)*name); name += strlen("::")) {
        while (isalnum((unsigned char)*name) || *name == '_')
            name++;
        if (strncmp(name, "::", strlen("::")) != 0)
            return *name == '\0';
    }
    return false;
}

struct marshal_reader {
    struct decoder *decoder;
    struct datum symbols, objects; /* lists, in the order in which links count them */
};

static const struct datum cycle = {.kind = DATUM_MAP, .text = {"(cycle)", sizeof "(cycle)" - 1}};

static bool read_value(struct marshal_reader *reader, struct datum *out);

static bool take_count(struct decoder *decoder, size_t *count) {
    int64_t number = 0;
    const bool ok = marshal_take_long(decoder, &number) && number >= 0;
    *count = (size_t)number;
    return ok;
}

static bool take_bytes(struct decoder *decoder, enum datum_kind kind, struct datum *out) {
    size_t length;
    *out = (struct datum){.kind = kind};
    return take_count(decoder, &length) && decoder_take(decoder, length, &out->text);
}

static bool follow_link(struct decoder *decoder, const struct datum *table, struct datum *out) {
    size_t index;
    if (!take_count(decoder, &index) || index >= table->count)
        return false;
    *out = table->items[index];
    return true;
}

static bool read_name(struct marshal_reader *reader, struct slice *name) {
    struct datum symbol;
    if (!read_value(reader, &symbol) || symbol.kind != DATUM_SYMBOL)
        return false;
    *name = symbol.text;
    return true;
}

/* Adds them to the list or the map that `out` already is. */
static bool read_items(struct marshal_reader *reader, struct datum *out) {
    size_t count;
    if (!take_count(reader->decoder, &count))
        return false;
    for (count *= out->kind == DATUM_MAP ? 2 : 1; count > 0; count--) {
        struct datum item;
        if (!read_value(reader, &item) || !decoder_append(reader->decoder, out, item))
            return false;
    }
    return true;
}

static bool read_variables(struct marshal_reader *reader, struct datum *object) {
    const size_t first = object->count;
    if (!read_items(reader, object))
        return false;
    for (size_t i = first; i < object->count; i += 2) {
        const struct datum name = object->items[i];
        if (name.kind != DATUM_SYMBOL)
            return false;
        object->items[i] = datum_text(slice_from(name.text, slice_starts(name.text, LITERAL("@"))));
    }
    return true;
}

static bool add_contents(struct marshal_reader *reader, struct datum *object,
                         struct datum contents) {
    return decoder_add_field(reader->decoder, object, LITERAL("value"), contents);
}

/* Spelling a number takes time by the square of its length, so that is what it counts as. */
static bool read_bignum(struct decoder *decoder, struct datum *out) {
    const bool is_negative = decoder_accept(decoder, LITERAL("-"));
    struct slice bytes;
    size_t words;
    if (!(is_negative || decoder_accept(decoder, LITERAL("+"))) || !take_count(decoder, &words) ||
        !decoder_take(decoder, 2 * words, &bytes) ||
        (decoder->items += (words / 16) * (words / 16)) > DECODE_MAX_ITEMS)
        return false;
    *out = big_integer_from(bytes, LOWEST_BYTE_FIRST, is_negative, decoder->arena);
    return true;
}

static bool read_float(struct decoder *decoder, struct datum *out) {
    if (!take_bytes(decoder, DATUM_FLOAT, out) || out->text.length == 0)
        return false;
    char *end;
    *out = (struct datum){.kind = DATUM_FLOAT,
                          .real = strtod(arena_slice(decoder->arena, out->text).data, &end)};
    return *end == '\0';
}

/* An object that links can refer to. Those that dump themselves as bytes are read elsewhere. */
static bool read_object(struct marshal_reader *reader, char tag, struct datum *out) {
    struct decoder *decoder = reader->decoder;
    struct datum part;
    *out = (struct datum){.kind = tag == '[' ? DATUM_LIST : DATUM_MAP};
    switch (tag) {
    case '"':
        return take_bytes(decoder, DATUM_BYTES, out);
    case 'l':
        return read_bignum(decoder, out);
    case 'f':
        return read_float(decoder, out);
    case '[':
    case '{':
        return read_items(reader, out);
    case '}': /* a Hash, and its default */
        return read_items(reader, out) && read_value(reader, &part);
    case 'S': /* a Struct */
        return read_name(reader, &out->text) && read_items(reader, out);
    case '/':
    case 'c':
    case 'm':
        out->text = slice_of(tag == '/' ? "Regexp" : tag == 'c' ? "Class" : "Module");
        return take_bytes(decoder, DATUM_TEXT, &part) && add_contents(reader, out, part) &&
               (tag != '/' || decoder_take(decoder, 1, &part.text));
    case 'o':
    case 'U': /* by marshal_dump */
    case 'd': /* by _dump_data */
        if (!read_name(reader, &out->text) ||
            !(tag == 'o' ? read_variables(reader, out)
                         : read_value(reader, &part) && add_contents(reader, out, part)))
            return false;
        marshal_simplify(out, decoder->arena);
        return true;
    default:
        return false;
    }
}

/* By _dump. Unlike all others, it gets its number after its variables have got theirs. */
static bool read_dumped_bytes(struct marshal_reader *reader, bool has_variables,
                              struct datum *out) {
    struct datum bytes;
    *out = (struct datum){.kind = DATUM_MAP};
    if (!read_name(reader, &out->text) || !take_bytes(reader->decoder, DATUM_BYTES, &bytes) ||
        !add_contents(reader, out, bytes) || (has_variables && !read_variables(reader, out)))
        return false;
    marshal_simplify(out, reader->decoder->arena);
    return decoder_append(reader->decoder, &reader->objects, *out);
}

/* `subclass` is empty unless the object is of a class that inherits from a built-in one. */
static bool read_numbered(struct marshal_reader *reader, char tag, bool has_variables,
                          struct slice subclass, struct datum *out) {
    const size_t index = reader->objects.count;
    struct datum variables = {.kind = DATUM_MAP};
    if (!decoder_append(reader->decoder, &reader->objects, cycle) ||
        !read_object(reader, tag, out) || (has_variables && !read_variables(reader, &variables)))
        return false;
    if (tag == '"' && datum_get(&variables, LITERAL("E")) != NULL)
        out->kind = DATUM_TEXT; /* UTF-8 or ASCII */
    if (subclass.length > 0 && out->kind < DATUM_LIST) {
        const struct datum contents = *out;
        *out = (struct datum){.kind = DATUM_MAP};
        if (!add_contents(reader, out, contents))
            return false;
    }
    if (subclass.length > 0)
        out->text = subclass;
    reader->objects.items[index] = *out;
    return true;
}

static bool read_tagged(struct marshal_reader *reader, struct datum *out) {
    struct decoder *decoder = reader->decoder;
    const bool has_variables = decoder_accept(decoder, LITERAL("I"));
    struct slice module, subclass = {0}, tag;
    int64_t number;
    while (decoder_accept(decoder, LITERAL("e")))
        if (!read_name(reader, &module))
            return false;
    while (decoder_accept(decoder, LITERAL("C")))
        if (!read_name(reader, subclass.length == 0 ? &subclass : &module))
            return false;
    if (!decoder_take(decoder, 1, &tag))
        return false;
    switch (tag.data[0]) {
    case '0':
    case 'T':
    case 'F':
        *out = (struct datum){.kind = tag.data[0] == '0' ? DATUM_NULL : DATUM_BOOLEAN,
                              .truth = tag.data[0] == 'T'};
        return !has_variables;
    case 'i':
        if (has_variables || !marshal_take_long(decoder, &number))
            return false;
        *out = datum_integer(number, decoder->arena);
        return true;
    case ':':
        return take_bytes(decoder, DATUM_SYMBOL, out) &&
               decoder_append(decoder, &reader->symbols, *out) &&
               (!has_variables || read_variables(reader, &(struct datum){.kind = DATUM_MAP}));
    case ';':
        return !has_variables && follow_link(decoder, &reader->symbols, out);
    case '@':
        return !has_variables && follow_link(decoder, &reader->objects, out);
    case 'u':
        return read_dumped_bytes(reader, has_variables, out);
    default:
        return read_numbered(reader, tag.data[0], has_variables, subclass, out);
    }
}

static bool read_value(struct marshal_reader *reader, struct datum *out) {
    const bool ok = decoder_enter(reader->decoder) && read_tagged(reader, out);
    decoder_leave(reader->decoder);
    return ok;
}

bool marshal_read(struct decoder *decoder, struct datum *out) {
    struct marshal_reader reader = {decoder, {.kind = DATUM_LIST}, {.kind = DATUM_LIST}};
    return decoder_accept(decoder, LITERAL(MARSHAL_SIGNATURE)) && read_value(&reader, out);
}
