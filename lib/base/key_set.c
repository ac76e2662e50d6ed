#include "base/key_set.h"

#include "base/random.h"

#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

enum { LEAST_MAPPED_CAPACITY = 2048 };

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

static size_t home_of(const struct key_segment *segment, uint64_t bits) {
    return (size_t)((bits >> 32) * segment->capacity >> 32);
}

static uint64_t *find(const struct key_segment *segment, uint64_t bits) {
    size_t at = home_of(segment, bits);
    while (segment->slots[at] != 0 && segment->slots[at] != bits)
        at = at + 1 == segment->capacity ? 0 : at + 1;
    return &segment->slots[at];
}

static void free_slots(const struct key_segment *segment) {
    if (segment->is_mapped)
        munmap(segment->slots, segment->capacity * sizeof *segment->slots);
    else
        free(segment->slots);
}

/* `mapped` is the segment's room in huge pages, or NULL. */
static void enlarge(struct key_segment *segment, uint32_t capacity, uint64_t *mapped) {
    const struct key_segment old = *segment;
    segment->capacity = capacity;
    segment->is_mapped = mapped != NULL;
    segment->slots = mapped != NULL ? mapped : allocate(capacity, sizeof *segment->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i] != 0)
            *find(segment, old.slots[i]) = old.slots[i];
    free_slots(&old);
}

void key_set_reserve(struct key_set *set, uint64_t count) {
    const uint32_t wanted = (uint32_t)(count * 5 / 3 / LENGTH(set->segments));
    /* A mapped segment has whole pages, so that it can give them back when it grows. */
    const uint32_t page = (uint32_t)getpagesize() / sizeof(uint64_t);
    const bool maps = wanted >= MAX(LEAST_MAPPED_CAPACITY, page);
    const uint32_t capacity = maps ? roundup(wanted, page) : wanted;
    size_t short_of_room = 0;
    for (size_t i = 0; i < LENGTH(set->segments); i++)
        short_of_room += set->segments[i].capacity < wanted;
    if (short_of_room == 0)
        return;
    uint64_t *room = maps ? huge_pages_map(short_of_room * capacity * sizeof *room) : NULL;
    for (size_t i = 0, taken = 0; i < LENGTH(set->segments); i++)
        if (set->segments[i].capacity < wanted)
            enlarge(&set->segments[i], capacity, maps ? room + capacity * taken++ : NULL);
}

bool key_set_add(struct key_set *set, struct slice key, uint64_t salt) {
    const struct fingerprint print = fingerprint(key, salt);
    struct key_segment *segment = &set->segments[print.segment];
    if (segment->count >= segment->capacity * (uint64_t)4 / 5)
        enlarge(segment, segment->capacity + segment->capacity * 2 / 5 + 64, NULL);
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

void key_set_prefetch(const struct key_set *set, struct slice key, uint64_t salt) {
    const struct fingerprint print = fingerprint(key, salt);
    const struct key_segment *segment = &set->segments[print.segment];
    if (segment->count > 0)
        __builtin_prefetch(&segment->slots[home_of(segment, print.bits)]);
}

void key_set_free(struct key_set *set) {
    for (size_t i = 0; i < LENGTH(set->segments); i++)
        free_slots(&set->segments[i]);
    memset(set, 0, sizeof *set);
}
