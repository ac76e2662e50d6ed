#include "value/formats/java.h"

#include <endian.h>

static bool is_four_bytes(struct slice utf8, size_t at) {
    return (unsigned char)utf8.data[at] >= 0xf0 && at + 4 <= utf8.length;
}

/* Java's "modified UTF-8" spells NUL in two bytes, and a character past U+FFFF as two surrogates of
 * three bytes each. */
static size_t java_text_length(struct slice utf8) {
    const uint64_t ones = UINT64_MAX / 0xff;
    size_t at = 0, length = utf8.length;
    /* ASCII with no NUL is passed over eight bytes at a time. */
    for (uint64_t word; at + sizeof word <= utf8.length; at += sizeof word) {
        memcpy(&word, utf8.data + at, sizeof word);
        if (((word | (word - ones)) & ones * 0x80) != 0)
            break;
    }
    for (; at < utf8.length; at++) {
        length += utf8.data[at] == '\0';
        if (is_four_bytes(utf8, at)) {
            length += 2;
            at += 3;
        }
    }
    return length;
}

static void add_surrogate(struct buffer *out, unsigned unit) {
    const char bytes[] = {'\xed', (char)(0x80 | (unit >> 6 & 0x3f)), (char)(0x80 | (unit & 0x3f))};
    buffer_add(out, (struct slice){bytes, sizeof bytes});
}

static void java_text_add(struct buffer *out, struct slice utf8) {
    for (size_t at = 0; at < utf8.length; at++) {
        const unsigned char *in = (const unsigned char *)utf8.data + at;
        if (is_four_bytes(utf8, at)) {
            const unsigned point =
                (in[0] & 7U) << 18 | (in[1] & 0x3fU) << 12 | (in[2] & 0x3fU) << 6 | (in[3] & 0x3fU);
            add_surrogate(out, 0xd800 + ((point - 0x10000) >> 10));
            add_surrogate(out, 0xdc00 + (point & 0x3ff));
            at += 3;
        } else if (in[0] == 0) {
            buffer_add(out, LITERAL("\xc0\x80"));
        } else {
            buffer_add_char(out, utf8.data[at]);
        }
    }
}

enum java_class {
    NO_CLASS,
    BOOLEAN,
    SHORT,
    INTEGER,
    LONG,
    FLOAT,
    DOUBLE,
    BIG_INTEGER,
    BIG_DECIMAL,
    BYTE_ARRAY,
    UUID,
    DATE,
    SQL_DATE,
    SQL_TIME,
    SQL_TIMESTAMP,
    ARRAY_LIST,
    HASH_MAP,
    LINKED_HASH_MAP,
    CLASS_COUNT
};

/* Every value repeats the descriptions of its classes, which are most of its bytes. So these leave
 * out what Java's rules for evolving classes let a stream lack: the superclass Number, and fields
 * that a reader ignores or that have their default. `layout` is the flags, the count of fields, and
 * each field's type and name. */
#define TEXT(text)                                                                                 \
    { (text), sizeof(text) - 1 }
static const struct description {
    struct slice name;
    int64_t serial_version;
    struct slice layout;
    enum java_class parent;
    uint8_t type_names; /* strings in `layout`, each of which takes a handle */
} descriptions[CLASS_COUNT] = {
    [BOOLEAN] = {TEXT("java.lang.Boolean"), -3665804199014368530, TEXT("\2\0\1Z\0\5value")},
    [SHORT] = {TEXT("java.lang.Short"), 7515723908773894738, TEXT("\2\0\1S\0\5value")},
    [INTEGER] = {TEXT("java.lang.Integer"), 1360826667806852920, TEXT("\2\0\1I\0\5value")},
    [LONG] = {TEXT("java.lang.Long"), 4290774380558885855, TEXT("\2\0\1J\0\5value")},
    [FLOAT] = {TEXT("java.lang.Float"), -2671257302660747028, TEXT("\2\0\1F\0\5value")},
    [DOUBLE] = {TEXT("java.lang.Double"), -9172774392245257468, TEXT("\2\0\1D\0\5value")},
    [BIG_INTEGER] = {TEXT("java.math.BigInteger"), -8287574255936472291,
                     TEXT("\2\0\2I\0\6signum[\0\11magnitudet\0\2[B"), .type_names = 1},
    [BIG_DECIMAL] = {TEXT("java.math.BigDecimal"), 6108874887143696463,
                     TEXT("\2\0\2I\0\5scaleL\0\6intValt\0\26Ljava/math/BigInteger;"),
                     .type_names = 1},
    [BYTE_ARRAY] = {TEXT("[B"), -5984413125824719648, TEXT("\2\0\0")},
    [UUID] = {TEXT("java.util.UUID"), -4856846361193249489,
              TEXT("\2\0\2J\0\14leastSigBitsJ\0\13mostSigBits")},
    [DATE] = {TEXT("java.util.Date"), 7523967970034938905, TEXT("\3\0\0")},
    [SQL_DATE] = {TEXT("java.sql.Date"), 1511598038487230103, TEXT("\2\0\0"), DATE},
    [SQL_TIME] = {TEXT("java.sql.Time"), 8397324403548013681, TEXT("\2\0\0"), DATE},
    [SQL_TIMESTAMP] = {TEXT("java.sql.Timestamp"), 2745179027874758501, TEXT("\2\0\1I\0\5nanos"),
                       DATE},
    [ARRAY_LIST] = {TEXT("java.util.ArrayList"), 8683452581122892189, TEXT("\3\0\1I\0\4size")},
    [HASH_MAP] = {TEXT("java.util.HashMap"), 362498820763181265, TEXT("\3\0\1F\0\12loadFactor")},
    [LINKED_HASH_MAP] = {TEXT("java.util.LinkedHashMap"), 3801124242820219131, TEXT("\2\0\0"),
                         HASH_MAP},
};

struct java_writer {
    struct buffer *out;
    struct error *why;
    uint32_t next_handle, handles[CLASS_COUNT]; /* 0 until the class has been described */
};

static inline void add_number(struct buffer *out, uint64_t number, size_t length) {
    const uint64_t bytes = htobe64(number << (64 - 8 * length));
    memcpy(buffer_reserve(out, sizeof bytes), &bytes, sizeof bytes);
    out->length += length;
}

static inline void add_tagged(struct buffer *out, enum java_tag tag, uint64_t number,
                              size_t length) {
    add_number(out, (uint64_t)tag << 8 * length | number, 1 + length);
}

static void add_description(struct buffer *out, const struct description *description) {
    const struct slice name = description->name, layout = description->layout;
    const char head[] = {TC_CLASSDESC, 0, (char)name.length};
    const uint64_t version = htobe64((uint64_t)description->serial_version);
    const size_t length = sizeof head + name.length + sizeof version + layout.length + 1;
    char *at = mempcpy(buffer_reserve(out, length), head, sizeof head);
    at = mempcpy(at, name.data, name.length);
    at = mempcpy(at, &version, sizeof version);
    at = mempcpy(at, layout.data, layout.length);
    *at = TC_ENDBLOCKDATA;
    out->length += length;
}

static void begin(struct java_writer *writer, enum java_tag tag, enum java_class class) {
    struct buffer *out = writer->out;
    buffer_add_char(out, (char)tag);
    for (; class != NO_CLASS && writer->handles[class] == 0; class = descriptions[class].parent) {
        add_description(out, &descriptions[class]);
        writer->handles[class] = writer->next_handle;
        writer->next_handle += 1U + descriptions[class].type_names;
    }
    if (class == NO_CLASS)
        buffer_add_char(out, TC_NULL);
    else
        add_tagged(out, TC_REFERENCE, writer->handles[class], 4);
    writer->next_handle++;
}

static void write_text(struct java_writer *writer, struct slice text) {
    const size_t length = java_text_length(text);
    if (length <= UINT16_MAX) {
        add_tagged(writer->out, TC_STRING, length, 2);
    } else {
        buffer_add_char(writer->out, TC_LONGSTRING);
        add_number(writer->out, length, 8);
    }
    if (length == text.length)
        buffer_add(writer->out, text);
    else
        java_text_add(writer->out, text);
    writer->next_handle++;
}

static void write_bytes(struct java_writer *writer, struct slice bytes) {
    begin(writer, TC_ARRAY, BYTE_ARRAY);
    add_number(writer->out, bytes.length, 4);
    buffer_add(writer->out, bytes);
}

/* Begins an object whose first field has `length` bytes. */
static void write_boxed(struct java_writer *writer, enum java_class class, uint64_t bits,
                        size_t length) {
    begin(writer, TC_OBJECT, class);
    add_number(writer->out, bits, length);
}

/* A point among the digits is passed over. */
static void write_big_integer(struct java_writer *writer, struct slice number) {
    uint64_t magnitude = 0;
    bool is_long = false;
    for (size_t i = 0; i < number.length && !is_long; i++)
        if (number.data[i] >= '0')
            is_long = __builtin_mul_overflow(magnitude, 10, &magnitude) ||
                      __builtin_add_overflow(magnitude, number.data[i] - '0', &magnitude);
    const int sign = !is_long && magnitude == 0 ? 0 : number.data[0] == '-' ? -1 : 1;
    write_boxed(writer, BIG_INTEGER, (uint32_t)sign, 4);
    SCOPED(buffer) bytes = {0};
    if (is_long)
        big_integer_add_magnitude(&bytes, number, HIGHEST_BYTE_FIRST);
    const size_t zeros = magnitude == 0 ? 8 : (size_t)__builtin_clzll(magnitude) / 8;
    magnitude = htobe64(magnitude);
    write_bytes(writer, is_long ? buffer_slice(&bytes)
                                : (struct slice){(const char *)&magnitude + zeros, 8 - zeros});
}

static void write_decimal(struct java_writer *writer, struct slice number) {
    struct slice fraction = number;
    slice_split(&fraction, '.');
    if (!number_is_finite(number))
        datum_refuse(writer->why, "a BigDecimal cannot hold %.*s", (int)number.length, number.data);
    write_boxed(writer, BIG_DECIMAL, fraction.length, 4);
    write_big_integer(writer, number);
}

unsigned java_integer_bits(const struct datum *integer, int64_t *number) {
    if (!datum_as_int64(integer, number))
        return 0;
    if (integer->bits == 16 && *number == (int16_t)*number)
        return 16;
    return integer->bits < 64 && *number == (int32_t)*number ? 32 : 64;
}

static void write_integer(struct java_writer *writer, const struct datum *integer) {
    int64_t number;
    const unsigned bits = java_integer_bits(integer, &number);
    if (bits == 0)
        write_big_integer(writer, integer->text);
    else
        write_boxed(writer,
                    bits == 16   ? SHORT
                    : bits == 32 ? INTEGER
                                 : LONG,
                    (uint64_t)number, bits / 8);
}

static void write_uuid(struct java_writer *writer, struct slice bytes) {
    begin(writer, TC_OBJECT, UUID);
    buffer_add(writer->out, slice_from(bytes, 8));
    buffer_add(writer->out, (struct slice){bytes.data, 8});
}

/* A Timestamp keeps whole seconds in its Date, and the rest as nanoseconds. */
static void write_time(struct java_writer *writer, enum java_class class, int64_t micros) {
    const int64_t unit = class == SQL_TIMESTAMP ? MICROS_A_SECOND : 1000;
    const int64_t whole = floor_divide(micros, unit) * unit;
    begin(writer, TC_OBJECT, class);
    add_tagged(writer->out, TC_BLOCKDATA, 8, 1);
    add_number(writer->out, (uint64_t)(whole / 1000), 8);
    buffer_add_char(writer->out, TC_ENDBLOCKDATA);
    if (class == SQL_TIMESTAMP)
        add_number(writer->out, (uint64_t)(micros - whole) * 1000, 4);
}

static void write_value(struct java_writer *writer, const struct datum *datum);

static void write_items(struct java_writer *writer, const struct datum *datum) {
    if (datum->kind == DATUM_MAP) {
        begin(writer, TC_OBJECT, LINKED_HASH_MAP);
        /* A load factor of 0.75, and a block of 16 buckets and the size. */
        buffer_add(writer->out, LITERAL("\x3f\x40\0\0\x77\x08\0\0\0\x10"));
    } else {
        write_boxed(writer, ARRAY_LIST, datum->count, 4);
        add_tagged(writer->out, TC_BLOCKDATA, 4, 1);
    }
    add_number(writer->out, datum->kind == DATUM_MAP ? datum->count / 2 : datum->count, 4);
    for (size_t i = 0; i < datum->count; i++)
        write_value(writer, &datum->items[i]);
    buffer_add_char(writer->out, TC_ENDBLOCKDATA);
}

static void write_value(struct java_writer *writer, const struct datum *datum) {
    const enum datum_kind kind = datum->kind;
    const size_t width = datum->bits == 32 ? 4 : 8;
    if (kind == DATUM_TEXT)
        write_text(writer, datum->text);
    else if (kind == DATUM_INTEGER)
        write_integer(writer, datum);
    else if (kind == DATUM_NULL)
        buffer_add_char(writer->out, TC_NULL);
    else if (kind == DATUM_BOOLEAN)
        write_boxed(writer, BOOLEAN, datum->truth, 1);
    else if (kind == DATUM_FLOAT)
        write_boxed(writer, width == 4 ? FLOAT : DOUBLE, float_bits(datum->real, width), width);
    else if (kind == DATUM_DECIMAL)
        write_decimal(writer, datum->text);
    else if (kind == DATUM_BYTES || kind == DATUM_UUID)
        (kind == DATUM_UUID ? write_uuid : write_bytes)(writer, datum->text);
    else if (kind == DATUM_DATE || kind == DATUM_TIME)
        write_time(writer, kind == DATUM_DATE ? SQL_DATE : SQL_TIME, datum->micros);
    else if (kind == DATUM_INSTANT)
        write_time(writer, SQL_TIMESTAMP, datum->micros);
    else if (kind >= DATUM_LIST)
        write_items(writer, datum);
    else
        datum_refuse(writer->why, "format java cannot hold %s", datum_kind_name(kind));
}

void java_write(const struct datum *datum, struct buffer *out, struct error *why) {
    buffer_add(out, JAVA_HEADER);
    write_value(&(struct java_writer){out, why, .next_handle = JAVA_FIRST_HANDLE}, datum);
}
