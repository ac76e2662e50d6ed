#include "base/key_set.h"

#include "base/random.h"

#include <xxhash.h>

struct fingerprint {
    uint8_t segment;
    uint64_t bits; /* never 0, which marks a free slot */
};

/* The salt joins after hashing. As XXH3's seed, a small salt cancels against the bytes of a short
 * key, so that "product:22345678" with salt 1 would equal "product:32345678" with salt 0. */
static struct fingerprint fingerprint(struct slice key, uint64_t salt) {
    const XXH128_hash_t hash = XXH3_128bits(key.data, key.length);
    const uint64_t bits = hash.low64 ^ random_mix(salt);
    return (struct fingerprint){(uint8_t)hash.high64, MAX(bits, 1)};
}

static uint64_t *find(const struct key_segment *segment, uint64_t bits) {
    size_t at = (size_t)((bits >> 32) * segment->capacity >> 32);
    while (segment->slots[at] != 0 && segment->slots[at] != bits)
        at = at + 1 == segment->capacity ? 0 : at + 1;
    return &segment->slots[at];
}

static void enlarge(struct key_segment *segment) {
    const struct key_segment old = *segment;
    segment->capacity += old.capacity * 2 / 5 + 64;
    segment->slots = allocate(segment->capacity, sizeof *segment->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i] != 0)
            *find(segment, old.slots[i]) = old.slots[i];
    free(old.slots);
}

bool key_set_add(struct key_set *set, struct slice key, uint64_t salt) {
    const struct fingerprint print = fingerprint(key, salt);
    struct key_segment *segment = &set->segments[print.segment];
    if (segment->count >= segment->capacity * (uint64_t)4 / 5)
        enlarge(segment);
    uint64_t *slot = find(segment, print.bits);
    if (*slot != 0)
        return false;
    *slot = print.bits;
    segment->count++;
    return true;
}

bool key_set_has(const struct key_set *set, struct slice key, uint64_t salt) {
    const struct fingerprint print = fingerprint(key, salt);
    const struct key_segment *segment = &set->segments[print.segment];
    return segment->count > 0 && *find(segment, print.bits) != 0;
}

void key_set_free(struct key_set *set) {
    for (size_t i = 0; i < LENGTH(set->segments); i++)
        free(set->segments[i].slots);
    memset(set, 0, sizeof *set);
}
