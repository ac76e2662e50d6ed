/* Reads Ruby's Marshal: first the classes that stand for a plain value, which are BigDecimal and
 * those of dates and times, and then the grammar. Unexpected contents give a null. */
#include "value/formats/marshal.h"

#include <ctype.h>
#include <math.h>

enum {
    MOST_EXCESS_YEARS = 290000 - MARSHAL_FIRST_YEAR - MARSHAL_YEAR_MASK,
    LAST_JULIAN_DAY = 107700000,
    MOST_PADDING = 40
};

/* Reads Marshal's packed number, which a Time's own bytes hold too. */
static int64_t take_long(struct decoder *in) {
    const int first = (int)sign_extend(decoder_little_endian(in, 1), 1);
    if (abs(first) > 4)
        return first > 0 ? first - 5 : first + 5;
    const int64_t bits = (int64_t)decoder_little_endian(in, (size_t)abs(first));
    return first < 0 ? bits - (INT64_C(1) << (8 * -first)) : bits;
}

/* A BigDecimal has no scale, so both "18:0.45e1" and "18:4.50" become 4.5. It keeps an exponent
 * only if that saves many zeros. */
static struct datum read_decimal(struct slice text, struct arena *arena) {
    slice_split(&text, ':');
    struct number number;
    if (!number_read(text, &number))
        return datum_of(slice_is_among(text, "NaN Infinity -Infinity") ? DATUM_DECIMAL : DATUM_NULL,
                        text);
    const int64_t point = number.count > 0 ? number.exponent : 0;
    const bool is_plain = point >= -MOST_PADDING && point <= number.count + MOST_PADDING;
    struct buffer spelled = {0};
    number.exponent = is_plain ? point : 0;
    number_add_plain(&spelled, &number, 0);
    if (!is_plain)
        buffer_printf(&spelled, "e%jd", (intmax_t)point);
    return datum_of(DATUM_DECIMAL, buffer_move(&spelled, arena));
}

/* The bit fields are in UTC whatever the offset. Nanoseconds lie elsewhere, and are dropped. */
static struct datum read_time(struct slice bytes, const struct datum *offset) {
    struct decoder fields = {.rest = bytes};
    const uint64_t date = decoder_little_endian(&fields, 4);
    const uint64_t clock = decoder_little_endian(&fields, 4);
    const uint64_t length = fields.rest.length > 0 ? (uint64_t)take_long(&fields) : 0;
    const uint64_t excess = decoder_little_endian(&fields, MIN(length, 8));
    int64_t east;
    if (fields.has_failed || date >> 31 == 0 || length > 8 || excess > MOST_EXCESS_YEARS)
        return (struct datum){0};
    const int held = (int)(date >> 14 & MARSHAL_YEAR_MASK);
    const struct civil_time time = {.year = MARSHAL_FIRST_YEAR + held +
                                            (held == 0 ? -(int)excess : (int)excess),
                                    .month = (int)(date >> 10 & 15) + 1,
                                    .day = (int)(date >> 5 & 31),
                                    .hour = (int)(date & 31),
                                    .minute = (int)(clock >> 26),
                                    .second = (int)(clock >> 20 & 63),
                                    .micro = (int)(clock & 0xfffff)};
    return (struct datum){DATUM_INSTANT, .micros = civil_to_micros(time),
                          .offset = datum_is_within(offset, 86400, &east) ? (int32_t)east : 0};
}

static struct datum read_time_with_zone(const struct datum *fields) {
    const struct datum *at = fields->items;
    if (fields->count != 3 || at[0].kind != DATUM_INSTANT || at[2].kind != DATUM_INSTANT)
        return (struct datum){0};
    const int64_t east = at[2].micros / MICROS_A_SECOND - at[0].micros / MICROS_A_SECOND;
    return (struct datum){DATUM_INSTANT, .micros = at[0].micros, .offset = (int32_t)(east % 86400)};
}

/* By how many days the Julian calendar is behind on that day. Years count from March of 4801 BC. */
static int64_t julian_lag(int64_t julian_day) {
    const int64_t year = (4 * (julian_day + 32082) + 3) / 1461;
    return year / 100 - year / 400 - 38;
}

/* The era, the Julian day, seconds and nanoseconds in UTC, the offset, and the day of reform. */
static struct datum read_date(const struct datum *fields, bool has_time) {
    int64_t era, day, seconds, nanos, east;
    const struct datum *at = fields->items;
    if (fields->count != 6 || !datum_is_within(&at[0], 0, &era) ||
        !datum_is_within(&at[1], LAST_JULIAN_DAY, &day) || day < 0 ||
        !datum_is_within(&at[2], 86400, &seconds) || !datum_is_within(&at[3], 1000000000, &nanos) ||
        !datum_is_within(&at[4], 86400, &east) || at[5].kind != DATUM_FLOAT)
        return (struct datum){0};
    const bool is_julian = day < JULIAN_DAY_OF_REFORM && (double)day < at[5].real;
    const int64_t midnight =
        (day - JULIAN_DAY_OF_1970 - (is_julian ? julian_lag(day) : 0)) * MICROS_A_DAY;
    if (!has_time)
        return (struct datum){DATUM_DATE, .micros = midnight};
    return (struct datum){DATUM_INSTANT,
                          .micros = midnight + seconds * MICROS_A_SECOND + nanos / 1000,
                          .offset = (int32_t)east};
}

static struct datum read_duration(const struct datum *parts) {
    enum { YEARS, MONTHS, WEEKS, DAYS, HOURS, MINUTES, SECONDS, UNITS };
    static const char *const names[UNITS] = {"years", "months",  "weeks",  "days",
                                             "hours", "minutes", "seconds"};
    int64_t amounts[UNITS] = {0}, micros = 0;
    for (size_t unit = 0; unit < UNITS; unit++) {
        const struct datum *part = datum_get(parts, slice_of(names[unit]));
        if (unit == SECONDS && part != NULL && part->kind == DATUM_FLOAT && fabs(part->real) < 1e9)
            micros = llround(part->real * 1e6);
        else if (part != NULL &&
                 !datum_is_within(part, unit < HOURS ? 1 << 27 : INT32_MAX, &amounts[unit]))
            return (struct datum){0};
    }
    const int64_t seconds = amounts[HOURS] * 3600 + amounts[MINUTES] * 60 + amounts[SECONDS];
    return (struct datum){DATUM_INTERVAL, .micros = seconds * MICROS_A_SECOND + micros,
                          .days = (int32_t)(amounts[WEEKS] * 7 + amounts[DAYS]),
                          .months = (int32_t)(amounts[YEARS] * 12 + amounts[MONTHS])};
}

static struct datum read_known(const struct datum *object, struct arena *arena) {
    const struct slice name = object->text;
    const struct datum *value = datum_get(object, LITERAL("value")),
                       *parts = datum_get(object, LITERAL("parts"));
    const enum datum_kind kind = value != NULL ? value->kind : DATUM_NULL;
    if (slice_is_among(name, MARSHAL_DURATION) && parts != NULL && parts->kind == DATUM_MAP)
        return read_duration(parts);
    if (kind == DATUM_BYTES && slice_is_among(name, "Time"))
        return read_time(value->text, datum_get(object, LITERAL("offset")));
    if (kind == DATUM_BYTES && slice_is_among(name, "BigDecimal"))
        return read_decimal(value->text, arena);
    if (kind == DATUM_LIST && slice_is_among(name, "Date DateTime"))
        return read_date(value, slice_is_among(name, "DateTime"));
    return kind == DATUM_LIST && slice_is_among(name, MARSHAL_TIME_WITH_ZONE)
               ? read_time_with_zone(value)
               : (struct datum){0};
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

static item_reader read_value;

static size_t take_count(struct decoder *in) {
    const int64_t number = take_long(in);
    return decoder_require(in, number >= 0) ? (size_t)number : 0;
}

static struct slice take_bytes(struct decoder *in) {
    return decoder_take(in, take_count(in));
}

static struct slice read_name(struct decoder *in) {
    const struct datum symbol = decoder_nested(in, read_value);
    return decoder_require(in, symbol.kind == DATUM_SYMBOL) ? symbol.text : LITERAL("");
}

/* Returns the map with the pairs that come next. */
static struct datum read_pairs(struct decoder *in, struct datum map) {
    return decoder_items(in, map, 2 * take_count(in), read_value);
}

static struct datum read_variables(struct decoder *in, struct datum object) {
    const size_t first = object.count;
    object = read_pairs(in, object);
    for (size_t i = first; i < object.count; i += 2) {
        struct slice name = object.items[i].text;
        decoder_require(in, object.items[i].kind == DATUM_SYMBOL);
        slice_accept(&name, '@');
        object.items[i] = datum_text(name);
    }
    return object;
}

static struct datum holding(struct decoder *in, struct slice class_name, struct datum contents) {
    struct datum object = datum_of(DATUM_MAP, class_name);
    datum_add_field(&object, "value", contents, in->arena);
    return object;
}

/* The value that an object stands for. One of any other class, or with unexpected contents, stays
 * as it is. */
static struct datum simplified(struct decoder *in, struct datum object) {
    const struct datum plain = in->has_failed ? object : read_known(&object, in->arena);
    return plain.kind != DATUM_NULL ? plain : object;
}

static struct datum read_float(struct decoder *in) {
    const char *text = arena_slice(in->arena, take_bytes(in)).data;
    char *end;
    const struct datum number = {DATUM_FLOAT, .real = strtod(text, &end)};
    return end > text && *end == '\0' ? number : decoder_fail(in);
}

/* An object that links can refer to. Those that dump themselves as bytes are read elsewhere. */
static struct datum read_object(struct decoder *in, uint64_t tag) {
    struct datum object = {.kind = DATUM_MAP};
    switch (tag) {
    case '"':
        return datum_of(DATUM_BYTES, take_bytes(in));
    case 'l': {
        const bool is_negative = slice_accept(&in->rest, '-');
        decoder_require(in, is_negative || slice_accept(&in->rest, '+'));
        return decoder_big_integer(in, decoder_take(in, 2 * take_count(in)), LOWEST_BYTE_FIRST,
                                   is_negative);
    }
    case 'f':
        return read_float(in);
    case '[':
        return decoder_items(in, (struct datum){.kind = DATUM_LIST}, take_count(in), read_value);
    case '{':
    case '}':
        object = read_pairs(in, object);
        if (tag == '}') /* the Hash has a default */
            decoder_nested(in, read_value);
        return object;
    case 'S': /* a Struct */
        return read_pairs(in, datum_of(DATUM_MAP, read_name(in)));
    case '/':
    case 'c':
    case 'm':
        object.text = slice_of(tag == '/' ? "Regexp" : tag == 'c' ? "Class" : "Module");
        object = holding(in, object.text, datum_text(take_bytes(in)));
        decoder_take(in, tag == '/'); /* its options */
        return object;
    case 'o':
        return simplified(in, read_variables(in, datum_of(DATUM_MAP, read_name(in))));
    case 'U': /* by marshal_dump */
    case 'd': /* by _dump_data */
        object.text = read_name(in);
        return simplified(in, holding(in, object.text, decoder_nested(in, read_value)));
    default:
        return decoder_fail(in);
    }
}

/* By _dump. Unlike all others, it gets its number after its variables have got theirs. */
static struct datum read_dumped_bytes(struct decoder *in, bool has_variables) {
    const struct slice class_name = read_name(in);
    struct datum object = holding(in, class_name, datum_of(DATUM_BYTES, take_bytes(in)));
    object = simplified(in, has_variables ? read_variables(in, object) : object);
    decoder_append(in, &in->values, object);
    return object;
}

/* `subclass` is empty unless the object is of a class that inherits from a built-in one. */
static struct datum read_numbered(struct decoder *in, uint64_t tag, bool has_variables,
                                  struct slice subclass) {
    const size_t index = in->values.count;
    decoder_append(in, &in->values, datum_of(DATUM_MAP, DECODE_CYCLE));
    struct datum object = read_object(in, tag), variables = {.kind = DATUM_MAP};
    if (has_variables)
        variables = read_variables(in, variables);
    if (tag == '"' && datum_get(&variables, LITERAL("E")) != NULL)
        object.kind = DATUM_TEXT; /* UTF-8 or ASCII */
    if (subclass.length > 0 && object.kind < DATUM_LIST)
        object = holding(in, subclass, object);
    else if (subclass.length > 0)
        object.text = subclass;
    if (!in->has_failed)
        in->values.items[index] = object;
    return object;
}

static struct datum read_value(struct decoder *in) {
    const bool has_variables = slice_accept(&in->rest, 'I');
    struct slice subclass = {0};
    while (slice_accept(&in->rest, 'e'))
        read_name(in);
    while (slice_accept(&in->rest, 'C')) {
        const struct slice name = read_name(in);
        subclass = subclass.length > 0 ? subclass : name;
    }
    const uint64_t tag = decoder_big_endian(in, 1);
    decoder_require(in, !has_variables || strchr("0TFi;@", (int)tag) == NULL);
    switch (tag) {
    case '0':
        return (struct datum){0};
    case 'T':
    case 'F':
        return datum_boolean(tag == 'T');
    case 'i':
        return datum_integer(take_long(in), in->arena);
    case ':': {
        const struct datum symbol = datum_of(DATUM_SYMBOL, take_bytes(in));
        decoder_append(in, &in->names, symbol);
        if (has_variables)
            read_variables(in, (struct datum){.kind = DATUM_MAP});
        return symbol;
    }
    case ';':
    case '@':
        return decoder_recall(in, tag == ';' ? &in->names : &in->values, take_count(in));
    case 'u':
        return read_dumped_bytes(in, has_variables);
    default:
        return read_numbered(in, tag, has_variables, subclass);
    }
}

struct datum marshal_read(struct decoder *in) {
    decoder_expect(in, LITERAL(MARSHAL_SIGNATURE));
    return decoder_nested(in, read_value);
}
