/* value.compress. Each kind is its library's usual container, which begins with a mark of its own:
 * zlib and gzip streams, and Zstandard and LZ4 frames. */
#pragma once

#include "value/datum.h"
#include "value/rule.h"

/* Replaces the bytes of `out` from `start` on with their compressed form. */
void compress_tail(enum compression kind, struct buffer *out, size_t start);
/* Returns the kind whose mark `bytes` begin with, and sets `plain`. If they have none, are damaged
 * or would grow past DECODE_MAX_BYTES, that is COMPRESS_NONE and the bytes as they are. */
enum compression decompress(struct slice bytes, struct arena *arena, struct slice *plain);
/* For a deflate stream with no container, and so with no mark. */
bool decompress_bare_deflate(struct slice bytes, struct arena *arena, struct slice *plain);
