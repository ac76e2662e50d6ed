/* The parts of a key that anyone wrote, and which of them look like ids. */
#pragma once

#include "base/bytes.h"

/* Stands for an id in a shape. */
#define SHAPE_ID '\0'

/* Cuts the next segment off `rest`, with the : / | { or } that ends it. */
struct slice segment_next(struct slice *rest);
/* The separator that ends the segment, or 0 for the last one of a key. */
char segment_end(struct slice segment);
/* Adds the segment with SHAPE_ID in place of each run of numbers, UUIDs and random tokens. So
 * "page-12:" and "page-7:" have one shape, and so have "2026-01-01" and "7". */
void segment_add_shape(struct buffer *out, struct slice segment);
/* Whether the byte separates the words of a segment, as . _ and - do. */
bool is_word_break(char byte);

/* Whether a segment that follows `before` could be a session's id, a token or an e-mail address. */
bool segment_is_private(struct slice before, struct slice segment);
/* Adds it with * in place of all but the plain words that it begins with, as in sess_*. */
void segment_add_masked(struct buffer *out, struct slice segment);
/* The key as a report may show it: a session's, or one with an e-mail address, has those masked. */
struct slice key_masked(struct slice key, struct arena *arena);
