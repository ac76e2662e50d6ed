/* The bitmap Bloom filter, version 1. Users store it and scripts read it, so the format, which
 * docs/bloom.md describes, never changes. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

enum {
    BLOOM_HEADER = 32,
    BLOOM_READY_BIT = 40, /* until it is set, readers answer "maybe" */
    BLOOM_BUILD_AT = 24,  /* eight bytes that tell one build from another */
    BLOOM_MAX_HASHES = 32,
};

struct bloom_shape {
    uint64_t bits, capacity;
    unsigned hashes;
};

/* Fails with ERROR_PLAN if the filter would be over 256 MiB. */
bool bloom_shape_for(uint64_t capacity, double error_rate, struct bloom_shape *shape,
                     struct error *err);
size_t bloom_size(struct bloom_shape shape);
/* Replaces `out` with an empty filter that is not ready. */
void bloom_create(struct buffer *out, struct bloom_shape shape, uint64_t build);
/* Reads the start of a stored filter. False if it is none, or is not ready. */
bool bloom_read_header(struct slice stored, struct bloom_shape *shape);

/* Fills `offsets` with the id's bits, numbered as SETBIT numbers those of the whole string. */
void bloom_offsets(struct bloom_shape shape, struct slice id,
                   uint64_t offsets[static BLOOM_MAX_HASHES]);
void bloom_add(char *filter, struct bloom_shape shape, struct slice id);
bool bloom_has(const char *filter, struct bloom_shape shape, struct slice id);
