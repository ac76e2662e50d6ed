/* Judges one value that Redis holds against its row. What is decoded goes into `scratch`. */
#pragma once

#include "infer/tier_value.h"
#include "value/difference.h"

/* Applications cache "no such row" too, and give that a short TTL. */
enum { LONGEST_NULL_MARKER_MS = 300000 };

/* Whether it is what `run` writes for the item, but for a stamp and the order within a hash or a
 * set. Nothing is decoded. */
bool held_is_exact(const struct tier *tier, const struct item *item, const reply *answer,
                   struct buffer *unwrapped, struct arena *scratch);
/* Whether the application reads the same from both. If not, `found` has the fields that differ, or
 * none where the two cannot be compared field by field. */
bool held_reads_alike(const struct tier *tier, const struct item *item, const reply *answer,
                      struct arena *scratch, struct difference *found);
/* Whether it tells the application that the key has no row. */
bool held_says_no_row(const struct tier *tier, struct slice key, const reply *answer,
                      struct arena *scratch);
