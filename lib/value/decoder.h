/* What the readers of all formats share. A stored value is anyone's bytes, so a reader only ever
 * builds a tree of plain values: it calls and loads nothing, and is bounded in depth and size. */
#pragma once

#include "value/datum.h"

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
