#include "bloom/format.h"

#include "base/text.h"

#include <math.h>
#include <openssl/sha.h>

enum { VERSION = 1, VERSION_AT = 4, HASHES_AT = 6, BITS_AT = 8, CAPACITY_AT = 16, HASH_BYTES = 6 };
/* Small filters get more bits than the formula gives, since double hashing is weak in them. */
static const double LEAST_BITS = 8192, MOST_BITS = 0x1p31, MARGIN = 1.02;

bool bloom_shape_for(uint64_t capacity, double error_rate, struct bloom_shape *shape,
                     struct error *err) {
    const double hashes = fmin(fmax(round(-log2(error_rate)), 1), BLOOM_MAX_HASHES);
    const double bits =
        fmax(MARGIN * -hashes * (double)capacity / log1p(-pow(error_rate, 1 / hashes)), LEAST_BITS);
    *shape = (struct bloom_shape){(uint64_t)ceil(bits / 8) * 8, capacity, (unsigned)hashes};
    if (bits <= MOST_BITS)
        return true;
    error_set(err, ERROR_PLAN, "it would take %s, and a bitmap has at most 256 MiB",
              show_size(bits / 8).text);
    return failure_hint(err,
                        "raise error_rate, lower capacity, or split the ids over several filters");
}

size_t bloom_size(struct bloom_shape shape) {
    return BLOOM_HEADER + shape.bits / 8;
}

static void put_number(char *at, uint64_t number) {
    for (size_t i = sizeof number; i-- > 0; number >>= 8)
        at[i] = (char)(number & 0xff);
}

static uint64_t get_number(const unsigned char *at, size_t length) {
    uint64_t number = 0;
    for (size_t i = 0; i < length; i++)
        number = number << 8 | at[i];
    return number;
}

void bloom_create(struct buffer *out, struct bloom_shape shape, uint64_t build) {
    out->length = 0;
    buffer_add(out, LITERAL("PHBF"));
    memset(buffer_reserve(out, bloom_size(shape)), 0, bloom_size(shape));
    out->length = bloom_size(shape);
    out->data[VERSION_AT] = VERSION;
    out->data[HASHES_AT] = (char)shape.hashes;
    put_number(out->data + BITS_AT, shape.bits);
    put_number(out->data + CAPACITY_AT, shape.capacity);
    put_number(out->data + BLOOM_BUILD_AT, build);
}

static bool is_set(const char *filter, uint64_t offset) {
    return ((unsigned char)filter[offset / 8] & 0x80U >> offset % 8) != 0;
}

bool bloom_read_header(struct slice stored, struct bloom_shape *shape) {
    if (stored.length < BLOOM_HEADER || !slice_starts(stored, LITERAL("PHBF")) ||
        stored.data[VERSION_AT] != VERSION)
        return false;
    const unsigned char *header = (const unsigned char *)stored.data;
    *shape = (struct bloom_shape){get_number(header + BITS_AT, 8),
                                  get_number(header + CAPACITY_AT, 8), header[HASHES_AT]};
    return is_set(stored.data, BLOOM_READY_BIT) && shape->bits > 0 && shape->bits % 8 == 0 &&
           shape->hashes <= BLOOM_MAX_HASHES;
}

/* SHA-1, since Redis's Lua has no other hash; 48 bits each, since its numbers are doubles. */
void bloom_offsets(struct bloom_shape shape, struct slice id,
                   uint64_t offsets[static BLOOM_MAX_HASHES]) {
    unsigned char digest[SHA_DIGEST_LENGTH];
    SHA1((const unsigned char *)id.data, id.length, digest);
    uint64_t position = get_number(digest, HASH_BYTES) % shape.bits,
             step = get_number(digest + HASH_BYTES, HASH_BYTES) % shape.bits;
    for (unsigned i = 0; i < shape.hashes; i++) {
        offsets[i] = (uint64_t)BLOOM_HEADER * 8 + position;
        position = (position + step) % shape.bits;
        step = (step + i + 1) % shape.bits;
    }
}

void bloom_add(char *filter, struct bloom_shape shape, struct slice id) {
    uint64_t offsets[BLOOM_MAX_HASHES];
    bloom_offsets(shape, id, offsets);
    for (unsigned i = 0; i < shape.hashes; i++)
        ((unsigned char *)filter)[offsets[i] / 8] |= (unsigned char)(0x80U >> offsets[i] % 8);
}

bool bloom_has(const char *filter, struct bloom_shape shape, struct slice id) {
    uint64_t offsets[BLOOM_MAX_HASHES];
    bloom_offsets(shape, id, offsets);
    for (unsigned i = 0; i < shape.hashes; i++)
        if (!is_set(filter, offsets[i]))
            return false;
    return true;
}
