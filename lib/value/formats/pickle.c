#include "value/formats/pickle.h"

#include <ctype.h>
#include <endian.h>

/* The instructions that are written here, named as in Python's pickletools. */
enum pickle_opcode {
    OP_MARK = '(',
    OP_STOP = '.',
    OP_BINBYTES = 'B',
    OP_BINFLOAT = 'G',
    OP_BININT = 'J',
    OP_BININT1 = 'K',
    OP_NONE = 'N',
    OP_BINUNICODE = 'X',
    OP_EMPTY_LIST = ']',
    OP_BUILD = 'b',
    OP_GLOBAL = 'c',
    OP_APPENDS = 'e',
    OP_SETITEMS = 'u',
    OP_EMPTY_DICT = '}',
    OP_PROTO = 0x80,
    OP_NEWTRUE = 0x88,
    OP_NEWFALSE = 0x89,
    OP_LONG1 = 0x8a,
    OP_LONG4 = 0x8b,
};
/* A tuple of so many arguments, and the call. */
#define CALL_WITH_1 "\x85R"
#define CALL_WITH_2 "\x86R"
#define CALL_WITH_3 "\x87R"

/* datetime.timezone(datetime.timedelta()), which is datetime.timezone.utc. */
#define UTC_ZONE "cdatetime\ntimezone\ncdatetime\ntimedelta\n)R" CALL_WITH_1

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

void pickle_check_digits(struct slice digits, struct error *why) {
    if (digits.length > PICKLE_MAX_DIGITS)
        datum_refuse(why, "Python reads no integer of more than %d digits", PICKLE_MAX_DIGITS);
}

/* In two's complement, least byte first. */
static void add_long(struct buffer *out, struct slice digits, struct error *why) {
    SCOPED(buffer) bytes = {0};
    pickle_check_digits(digits, why);
    big_integer_add_magnitude(&bytes, text_prefix(digits, PICKLE_MAX_DIGITS), LOWEST_BYTE_FIRST);
    buffer_add_char(&bytes, '\0'); /* room for the sign */
    if (digits.data[0] == '-')
        big_integer_negate(bytes.data, bytes.length);
    add_sized(out, OP_LONG4, buffer_slice(&bytes));
}

/* A UUID's state is {"int": number}. The byte 0 on top keeps the number positive. */
static void add_uuid(struct buffer *out, struct slice bytes) {
    buffer_add(out, LITERAL("cuuid\nUUID\n)\x81}X\3\0\0\0int\x8a\x11"));
    for (size_t i = bytes.length; i-- > 0;)
        buffer_add_char(out, bytes.data[i]);
    buffer_add(out, LITERAL("\0sb"));
}

void pickle_check_year(int year, struct error *why) {
    if (year < 1 || year > 9999)
        datum_refuse(why, "Python's dates cannot hold the year %d", year);
}

/* Each class is called with its packed fields: four bytes of date, six of clock, or both. */
static void write_moment(const struct datum *moment, struct buffer *out, struct error *why) {
    const struct civil_time time = civil_from_micros(moment->micros);
    const char packed[] = {
        (char)(time.year >> 8),  (char)time.year,   (char)time.month,  (char)time.day,
        (char)time.hour,         (char)time.minute, (char)time.second, (char)(time.micro >> 16),
        (char)(time.micro >> 8), (char)time.micro};
    const size_t start = moment->kind == DATUM_TIME ? 4 : 0,
                 end = moment->kind == DATUM_DATE ? 4 : sizeof packed;
    pickle_check_year(time.year, why);
    buffer_add(out, moment->kind == DATUM_DATE   ? LITERAL("cdatetime\ndate\nC\4")
                    : moment->kind == DATUM_TIME ? LITERAL("cdatetime\ntime\nC\6")
                                                 : LITERAL("cdatetime\ndatetime\nC\12"));
    buffer_add(out, (struct slice){packed + start, end - start});
    buffer_add(out, moment->kind == DATUM_INSTANT ? LITERAL(UTC_ZONE CALL_WITH_2)
                                                  : LITERAL(CALL_WITH_1));
}

/* It is a timedelta already, as psycopg gives it. */
static void add_interval(struct buffer *out, const struct datum *interval) {
    buffer_add(out, LITERAL("cdatetime\ntimedelta\n"));
    add_int64(out, interval->days);
    add_int64(out, interval->micros / MICROS_A_SECOND);
    add_int64(out, interval->micros % MICROS_A_SECOND);
    buffer_add(out, LITERAL(CALL_WITH_3));
}

static void add_decimal(struct buffer *out, struct slice text) {
    buffer_add(out, LITERAL("cdecimal\nDecimal\n"));
    add_sized(out, OP_BINUNICODE, text);
    buffer_add(out, LITERAL(CALL_WITH_1));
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
                   in_quotes(name).text);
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

static datum_writer write_value;

static void write_items(const struct datum *datum, struct buffer *out, struct error *why) {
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
        else
            write_value(item, out, why);
    add_opcode(out, is_map ? OP_SETITEMS : OP_APPENDS);
    if (has_class && !is_ordered)
        add_opcode(out, OP_BUILD);
}

static void write_value(const struct datum *datum, struct buffer *out, struct error *why) {
    const enum datum_kind kind = datum->kind;
    int64_t number;
    if (kind == DATUM_INTEGER && datum_as_int64(datum, &number))
        add_int64(out, number);
    else if (kind == DATUM_INTEGER)
        add_long(out, datum->text, why);
    else if (kind <= DATUM_BOOLEAN)
        add_opcode(out, kind == DATUM_NULL ? OP_NONE : datum->truth ? OP_NEWTRUE : OP_NEWFALSE);
    else if (kind == DATUM_FLOAT)
        add_operation(out, OP_BINFLOAT, __builtin_bswap64(float_bits(datum->real, 8)), 8);
    else if (kind == DATUM_DECIMAL)
        add_decimal(out, datum->text);
    else if (kind == DATUM_TEXT || kind == DATUM_BYTES)
        add_sized(out, kind == DATUM_TEXT ? OP_BINUNICODE : OP_BINBYTES, datum->text);
    else if (kind == DATUM_UUID)
        add_uuid(out, datum->text);
    else if (kind >= DATUM_DATE && kind <= DATUM_INSTANT)
        write_moment(datum, out, why);
    else if (kind == DATUM_INTERVAL)
        add_interval(out, datum);
    else if (kind >= DATUM_LIST)
        write_items(datum, out, why);
    else
        datum_refuse(why, "a pickle cannot hold %s", datum_kind_name(kind));
}

void pickle_write(const struct datum *datum, struct buffer *out, struct error *why) {
    add_operation(out, OP_PROTO, 3, 1);
    write_value(datum, out, why);
    add_opcode(out, OP_STOP);
}
