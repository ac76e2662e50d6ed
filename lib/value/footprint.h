/* About how much of Redis's memory a key takes, with jemalloc and the default encodings. */
#pragma once

#include "base/bytes.h"
#include "protocol/info.h"
#include "value/rule.h"

enum key_layout {
    LAYOUT_CLASSIC,   /* the key, its value and two table entries are separate allocations */
    LAYOUT_SLIM_SETS, /* Redis 7.2 packs small sets, and most members of large ones need no entry */
    LAYOUT_EMBEDDED,  /* Redis 8.2 and Valkey 8.1 put the key and its expiry inside the value */
};

enum key_layout key_layout_of(const struct info *info);
/* `value` is a string's bytes, or a collection's `words` in wire format. */
size_t footprint(enum key_layout layout, enum stored_type type, size_t key_length,
                 struct slice value, size_t words);
/* The part of a footprint that MEMORY USAGE leaves out. */
size_t footprint_unreported(enum key_layout layout);
/* No `count` strings take more than this in any layout, if their keys and values have `bytes`. */
double footprint_most(uint64_t count, uint64_t bytes);
