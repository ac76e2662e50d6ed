#include "value/formats/pickle.h"

#include "base/text.h"
#include "value/big_integer.h"
#include "value/civil_time.h"

#include <ctype.h>
#include <endian.h>

enum { LAST_YEAR = 9999 };

/* datetime.timezone(datetime.timedelta()), which is datetime.timezone.utc. */
#define UTC_ZONE "cdatetime\ntimezone\ncdatetime\ntimedelta\n)R\x85R"

static inline void add_opcode(struct buffer *out, enum pickle_opcode opcode) {
    buffer_add_char(out, (char)opcode);
}

/* The opcode, and the low `width` bytes of the number, least first. */
static inline void add_operation(struct buffer *out, enum pickle_opcode opcode, uint64_t number,
                                 size_t width) {
    char *at = buffer_reserve(out, 1 + sizeof number);
    number = htole64(number);
    *at = (char)opcode;
    memcpy(at + 1, &number, sizeof number);
    out->length += 1 + width;
}

static inline void add_sized(struct buffer *out, enum pickle_opcode opcode, struct slice bytes) {
    add_operation(out, opcode, bytes.length, sizeof(uint32_t));
    buffer_add(out, bytes);
}

static void add_int64(struct buffer *out, int64_t number) {
    if (number >= 0 && number <= UINT8_MAX)
        add_operation(out, OP_BININT1, (uint64_t)number, 1);
    else if (number >= INT32_MIN && number <= INT32_MAX)
        add_operation(out, OP_BININT, (uint64_t)number, sizeof(int32_t));
    else {
        add_opcode(out, OP_LONG1);
        add_operation(out, sizeof number, (uint64_t)number, sizeof number);
    }
}

bool pickle_check_digits(struct slice digits, struct error *why) {
    return digits.length <= PICKLE_MAX_DIGITS ||
           failure(why, ERROR_FAILED, "Python reads no integer of more than %d digits",
                   PICKLE_MAX_DIGITS);
}

/* A long one is in two's complement, least byte first. */
static bool write_integer(const struct datum *integer, struct buffer *out, struct error *why) {
    int64_t number;
    if (datum_as_int64(integer, &number)) {
        add_int64(out, number);
        return true;
    }
    if (!pickle_check_digits(integer->text, why))
        return false;
    SCOPED(buffer) bytes = {0};
    big_integer_add_magnitude(&bytes, integer->text, LOWEST_BYTE_FIRST);
    buffer_add_char(&bytes, '\0'); /* room for the sign */
    if (integer->text.data[0] == '-')
        big_integer_negate(bytes.data, bytes.length);
    add_sized(out, OP_LONG4, buffer_slice(&bytes));
    return true;
}

/* A UUID's state is {"int": number}. The byte 0 on top keeps the number positive. */
static void add_uuid(struct buffer *out, struct slice bytes) {
    buffer_add(out, LITERAL("cuuid\nUUID\n)\x81}X\3\0\0\0int\x8a\x11"));
    for (size_t i = bytes.length; i-- > 0;)
        buffer_add_char(out, bytes.data[i]);
    buffer_add(out, LITERAL("\0sb"));
}

bool pickle_check_year(int year, struct error *why) {
    return (year >= 1 && year <= LAST_YEAR) ||
           failure(why, ERROR_FAILED, "Python's dates cannot hold the year %d", year);
}

/* Each class is called with its packed fields: four bytes of date, six of clock, or both. */
static bool write_moment(const struct datum *moment, struct buffer *out, struct error *why) {
    const struct civil_time time = civil_from_micros(moment->micros);
    if (!pickle_check_year(time.year, why))
        return false;
    const char packed[] = {
        (char)(time.year >> 8),  (char)time.year,   (char)time.month,  (char)time.day,
        (char)time.hour,         (char)time.minute, (char)time.second, (char)(time.micro >> 16),
        (char)(time.micro >> 8), (char)time.micro};
    if (moment->kind == DATUM_DATE) {
        buffer_add(out, LITERAL("cdatetime\ndate\nC\4"));
        buffer_add(out, (struct slice){packed, 4});
    } else if (moment->kind == DATUM_TIME) {
        buffer_add(out, LITERAL("cdatetime\ntime\nC\6"));
        buffer_add(out, (struct slice){packed + 4, 6});
    } else {
        buffer_add(out, LITERAL("cdatetime\ndatetime\nC\12"));
        buffer_add(out, (struct slice){packed, sizeof packed});
    }
    if (moment->kind == DATUM_INSTANT)
        buffer_add(out, LITERAL(UTC_ZONE));
    add_opcode(out, moment->kind == DATUM_INSTANT ? OP_TUPLE2 : OP_TUPLE1);
    add_opcode(out, OP_REDUCE);
    return true;
}

static bool write_interval(const struct datum *interval, struct buffer *out, struct error *why) {
    const int64_t days = interval->days + floor_divide(interval->micros, MICROS_A_DAY),
                  clock = (interval->micros % MICROS_A_DAY + MICROS_A_DAY) % MICROS_A_DAY;
    if (interval->months != 0 || llabs(days) > PICKLE_MAX_DAYS)
        return failure(why, ERROR_FAILED, "Python's timedelta holds no months, and at most %d days",
                       PICKLE_MAX_DAYS);
    buffer_add(out, LITERAL("cdatetime\ntimedelta\n"));
    add_int64(out, days);
    add_int64(out, clock / MICROS_A_SECOND);
    add_int64(out, clock % MICROS_A_SECOND);
    add_opcode(out, OP_TUPLE3);
    add_opcode(out, OP_REDUCE);
    return true;
}

bool pickle_check_class(const char *name, struct error *err) {
    bool ok = strchr(name, '.') != NULL, begins_word = true;
    for (const unsigned char *at = (const unsigned char *)name; *at != '\0'; at++) {
        ok &= isalpha(*at) || *at == '_' || *at > INT8_MAX ||
              (!begins_word && (isdigit(*at) || *at == '.'));
        begins_word = *at == '.';
    }
    return (ok && !begins_word) ||
           failure(err, ERROR_PLAN,
                   "value.class %s must be a module and a class in it, as in shop.types.Product",
                   show_quoted(slice_of(name)).text);
}

/* cls.__new__(cls), which does not run __init__. */
static void add_instance(struct buffer *out, struct slice class_name) {
    add_opcode(out, OP_GLOBAL);
    buffer_add(out, class_name);
    char *dot = memrchr(out->data + out->length - class_name.length, '.', class_name.length);
    if (dot != NULL)
        *dot = '\n';
    buffer_add(out, LITERAL("\n)\x81"));
}

static bool write_value(const struct datum *datum, struct buffer *out, struct error *why);

static bool write_items(const struct datum *datum, struct buffer *out, struct error *why) {
    const bool is_map = datum->kind == DATUM_MAP, has_class = is_map && datum->text.length > 0,
               is_ordered = slice_equal(datum->text, LITERAL("collections.OrderedDict"));
    if (has_class)
        add_instance(out, datum->text);
    if (!is_ordered)
        add_opcode(out, is_map ? OP_EMPTY_DICT : OP_EMPTY_LIST);
    add_opcode(out, OP_MARK);
    FOR_EACH (item, datum->items, datum->count)
        if (item->kind == DATUM_TEXT) /* most are, and the call would cost as much as the copy */
            add_sized(out, OP_BINUNICODE, item->text);
        else if (!write_value(item, out, why))
            return false;
    add_opcode(out, is_map ? OP_SETITEMS : OP_APPENDS);
    if (has_class && !is_ordered)
        add_opcode(out, OP_BUILD);
    return true;
}

static bool write_value(const struct datum *datum, struct buffer *out, struct error *why) {
    uint64_t bits;
    switch (datum->kind) {
    case DATUM_NULL:
        add_opcode(out, OP_NONE);
        return true;
    case DATUM_BOOLEAN:
        add_opcode(out, datum->truth ? OP_NEWTRUE : OP_NEWFALSE);
        return true;
    case DATUM_INTEGER:
        return write_integer(datum, out, why);
    case DATUM_FLOAT:
        memcpy(&bits, &datum->real, sizeof bits);
        add_operation(out, OP_BINFLOAT, __builtin_bswap64(bits), sizeof bits);
        return true;
    case DATUM_DECIMAL:
        buffer_add(out, LITERAL("cdecimal\nDecimal\n"));
        add_sized(out, OP_BINUNICODE, datum->text);
        buffer_add(out, LITERAL("\x85R"));
        return true;
    case DATUM_TEXT:
    case DATUM_BYTES:
        add_sized(out, datum->kind == DATUM_TEXT ? OP_BINUNICODE : OP_BINBYTES, datum->text);
        return true;
    case DATUM_UUID:
        add_uuid(out, datum->text);
        return true;
    case DATUM_DATE:
    case DATUM_TIME:
    case DATUM_TIMESTAMP:
    case DATUM_INSTANT:
        return write_moment(datum, out, why);
    case DATUM_INTERVAL:
        return write_interval(datum, out, why);
    case DATUM_LIST:
    case DATUM_MAP:
        return write_items(datum, out, why);
    default:
        return failure(why, ERROR_FAILED, "a pickle cannot hold %s", datum_kind_name(datum->kind));
    }
}

bool pickle_write(const struct datum *datum, struct buffer *out, struct error *why) {
    add_operation(out, OP_PROTO, 3, 1);
    const bool ok = write_value(datum, out, why);
    add_opcode(out, OP_STOP);
    return ok;
}
