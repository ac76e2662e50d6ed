/* A value as an application sees it, in no particular language: what a row becomes before a format
 * writes it, and what a stored value becomes when it is read back. A datum owns nothing; its bytes
 * and items lie in an arena or in the input. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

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

static inline struct datum datum_text(struct slice text) {
    return (struct datum){.kind = DATUM_TEXT, .text = text};
}

struct datum datum_integer(int64_t number, struct arena *arena);
/* An IEEE 754 number of 4 or 8 bytes. */
struct datum datum_float_of_bits(uint64_t bits, size_t width);
/* False unless all of `text` is digits, after an optional minus. */
bool datum_from_digits(struct slice text, struct datum *integer);
/* False if the integer needs more than 64 bits. */
bool datum_as_int64(const struct datum *integer, int64_t *number);
/* Adds to a list or a map that began empty and has only ever grown by this call. */
void datum_append(struct datum *container, struct datum item, struct arena *arena);
/* The value under a name that is text or a symbol, or NULL, also if `map` is no map. */
const struct datum *datum_get(const struct datum *map, struct slice name);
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

/* Set `rest` and `arena`; the others are zero. */
struct decoder {
    struct slice rest; /* the bytes that are still to be read */
    struct arena *arena;
    size_t depth, items;
};

/* These three are false if too few bytes are left. */
bool decoder_take(struct decoder *decoder, size_t length, struct slice *bytes);
bool decoder_take_big_endian(struct decoder *decoder, size_t length, uint64_t *number);
bool decoder_take_little_endian(struct decoder *decoder, size_t length, uint64_t *number);
/* Moves past `expected` if it comes next. */
bool decoder_accept(struct decoder *decoder, struct slice expected);
/* As datum_append, but false past DECODE_MAX_ITEMS. */
bool decoder_append(struct decoder *decoder, struct datum *container, struct datum item);
bool decoder_add_field(struct decoder *decoder, struct datum *map, struct slice name,
                       struct datum value);

/* Comes before the items of a container are read, and is false past DECODE_MAX_DEPTH. */
static inline bool decoder_enter(struct decoder *decoder) {
    return ++decoder->depth <= DECODE_MAX_DEPTH;
}

static inline void decoder_leave(struct decoder *decoder) {
    decoder->depth--;
}

/* Whether the tree keeps within the bounds once its back-references are written out. One that
 * contains itself does not. */
bool datum_is_bounded(const struct datum *datum);

/* A format's two halves. */

/* Adds to `out`. It fails, with the reason in `why`, rather than write a changed value. */
typedef bool datum_writer(const struct datum *datum, struct buffer *out, struct error *why);
/* False unless the bytes are of this format. It may leave some unread. */
typedef bool datum_reader(struct decoder *decoder, struct datum *out);
