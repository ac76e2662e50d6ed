#pragma once

#include "base/bytes.h"

/* Adds the bytes of padded base64 that has no line breaks. False if `text` is anything else. */
bool base64_decode(struct slice text, struct buffer *out);
/* The same, with the bytes kept in an arena. */
bool base64_decode_in(struct arena *arena, struct slice text, struct slice *bytes);
void base64_encode(struct slice bytes, struct buffer *out);

/* What base64_encode needs for so many bytes, with a NUL after them. */
static inline size_t base64_room(size_t length) {
    return howmany(length, 3) * 4 + 1;
}
