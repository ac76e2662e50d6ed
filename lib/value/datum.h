/* A value as an application sees it, in no particular language: what a row becomes before a format
 * writes it, and what a stored value becomes when it is read back. A datum owns nothing; its bytes
 * and items lie in an arena or in the input. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "value/civil_time.h"
#include "value/number.h"

enum datum_kind {
    DATUM_NULL,
    DATUM_BOOLEAN,
    DATUM_INTEGER,   /* `text` has its digits, however many, after an optional minus */
    DATUM_FLOAT,     /* `real`; `text` is its spelling, or empty where a format has none */
    DATUM_DECIMAL,   /* `text`, such as 4.50, 1E+3, NaN or -Infinity */
    DATUM_TEXT,      /* `text`, in UTF-8 */
    DATUM_SYMBOL,    /* `text`: Ruby's :name */
    DATUM_BYTES,     /* `text` */
    DATUM_UUID,      /* `text` has its 16 bytes */
    DATUM_DATE,      /* `micros` of its midnight, since 1970 */
    DATUM_TIME,      /* `micros` since midnight */
    DATUM_TIMESTAMP, /* `micros` since 1970 on a wall clock with no zone */
    DATUM_INSTANT,   /* `micros` since 1970 in UTC, shown at `offset` */
    DATUM_INTERVAL,  /* `micros`, `days` and `months` */
    DATUM_LIST,      /* `items`; `text` names its class, or is empty for the usual one */
    DATUM_MAP,       /* `items` alternate name and value; `text` as for a list */
};

struct datum {
    enum datum_kind kind;
    uint8_t bits; /* of an integer or a float, for languages with several widths; else 0 */
    struct slice text;
    union {
        bool truth;
        double real;
        struct {
            int64_t micros;
            union {
                int32_t offset; /* seconds east of UTC */
                int32_t days;
            };
            int32_t months;
        };
        struct {
            struct datum *items;
            size_t count;
        };
    };
};

/* One that has only bytes, or an empty container of that class. */
static inline struct datum datum_of(enum datum_kind kind, struct slice text) {
    return (struct datum){.kind = kind, .text = text};
}

static inline struct datum datum_text(struct slice text) {
    return datum_of(DATUM_TEXT, text);
}

static inline struct datum datum_boolean(bool truth) {
    return (struct datum){.kind = DATUM_BOOLEAN, .truth = truth};
}

struct datum datum_integer(int64_t number, struct arena *arena);
/* To and from an IEEE 754 number of 4 or 8 bytes. */
struct datum datum_float_of_bits(uint64_t bits, size_t width);
static inline uint64_t float_bits(double real, size_t width) {
    uint32_t narrow;
    uint64_t wide;
    memcpy(&narrow, &(float){(float)real}, sizeof narrow);
    memcpy(&wide, &real, sizeof wide);
    return width == 4 ? narrow : wide;
}
/* False unless all of `text` is digits, after an optional minus. */
bool datum_from_digits(struct slice text, struct datum *integer);
/* False if the integer needs more than 64 bits. */
bool datum_as_int64(const struct datum *integer, int64_t *number);
/* Adds to a list or a map that began empty and has only ever grown by this call. */
void datum_append(struct datum *container, struct datum item, struct arena *arena);
void datum_add_field(struct datum *map, const char *name, struct datum value, struct arena *arena);
/* The value under a name that is text or a symbol, or NULL, also if `map` is no map. */
const struct datum *datum_get(const struct datum *map, struct slice name);
/* Whether it is an integer from -`most` to `most`. `datum` may be NULL. */
bool datum_is_within(const struct datum *datum, int64_t most, int64_t *number);
/* An interval's whole years, months, days, hours, minutes and seconds, and those words. */
enum { INTERVAL_PARTS = 6 };
extern const char *const interval_parts[INTERVAL_PARTS];
void interval_split(const struct datum *span, int64_t parts[static INTERVAL_PARTS]);

/* "an integer", "a list": for messages. */
const char *datum_kind_name(enum datum_kind kind);
/* The first of 15, 16 and 17 digits that reads back as the same number, less trailing zeros. */
struct shown show_float(double real);
/* Adds a date, a time of day or both as ISO 8601 does, with `digits` of any fraction of a second.
 * An instant is in UTC, and ends in Z. */
void datum_add_iso_time(struct buffer *out, const struct datum *moment, int digits);
/* Adds it for people to read: as JSON where JSON has the type, and else as in decimal(4.50),
 * :symbol, instant(2026-01-01T00:00:00Z) or Product{"id": 7}. */
void datum_show(struct buffer *out, const struct datum *datum);

/* What the readers of all formats share. A stored value is anyone's bytes, so a reader only ever
 * builds a tree of plain values: it calls and loads nothing, and is bounded in depth and size. */
enum { DECODE_MAX_DEPTH = 128, DECODE_MAX_ITEMS = 4 << 20, DECODE_MAX_BYTES = 64 << 20 };

/* Set `rest` and `arena`; the others are zero. A failure lasts: from then on no byte is left, and
 * each call gives zero or an empty slice. So a reader need only ask at its end. */
struct decoder {
    struct slice rest; /* the bytes that are still to be read */
    struct arena *arena;
    size_t depth, items;
    bool has_failed;
    struct datum values, names; /* lists of what a later reference can stand for */
    size_t last_known; /* for a format that can lose count of `values`: those that it is sure of */
};

typedef struct datum item_reader(struct decoder *in);

/* Returns a null. */
struct datum decoder_fail(struct decoder *in);
/* These three fail unless the condition holds, the bytes come next, or `work` more items are within
 * the bound. They return whether all is well so far. */
bool decoder_require(struct decoder *in, bool condition);
bool decoder_expect(struct decoder *in, struct slice expected);
bool decoder_charge(struct decoder *in, size_t work);
/* Moves past `expected` if it comes next. */
bool decoder_accept(struct decoder *in, struct slice expected);
/* These three fail if too few bytes are left. */
struct slice decoder_take(struct decoder *in, size_t length);
uint64_t decoder_big_endian(struct decoder *in, size_t length);
uint64_t decoder_little_endian(struct decoder *in, size_t length);
/* As datum_append, but it fails past DECODE_MAX_ITEMS. */
void decoder_append(struct decoder *in, struct datum *container, struct datum item);

/* Reads one level deeper, and fails past DECODE_MAX_DEPTH. */
struct datum decoder_nested(struct decoder *in, item_reader *read);
/* Returns the container with `count` more items, which are read in that way. */
struct datum decoder_items(struct decoder *in, struct datum container, uint64_t count,
                           item_reader *read);
/* An item of `values` or `names`. Fails if there is none. */
struct datum decoder_recall(struct decoder *in, const struct datum *list, uint64_t index);
/* The class of the empty map that stands in `values` for one that has not ended. */
#define DECODE_CYCLE LITERAL("(cycle)")
struct datum decoder_big_integer(struct decoder *in, struct slice magnitude, enum byte_order order,
                                 bool is_negative);
/* A decimal as PostgreSQL spells it: 1.5E-7 becomes 0.00000015. */
struct datum decoder_decimal(struct decoder *in, struct slice text);

/* What a number of `width` bytes means in two's complement. */
static inline int64_t sign_extend(uint64_t bits, size_t width) {
    const uint64_t sign = UINT64_C(1) << (8 * width - 1) % 64;
    return (int64_t)((bits ^ sign) - sign);
}

/* All that `read` makes of the bytes. False if it fails, leaves any, or gives a tree that passes
 * the bounds once its back-references are written out. */
bool decode_whole(item_reader *read, struct slice bytes, struct arena *arena, struct datum *out);

/* A format has an item_reader, which fails unless the bytes are of that format, and a writer, which
 * adds to `out`. Rather than write a changed value, a writer calls datum_refuse. That failure lasts
 * too, so its caller clears the kind of `why` first, and need only ask at the end. */
typedef void datum_writer(const struct datum *datum, struct buffer *out, struct error *why);
/* Gives `why` this reason, unless it has one. Returns a null. */
struct datum datum_refuse(struct error *why, const char *format, ...) PRINTF_LIKE(2);
