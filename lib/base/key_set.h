/* A set of keys that keeps fingerprints and not names: 10 to 14 bytes a key, however long.
 * A fingerprint has 72 bits, so among 100 million keys two collide in one set of a million. */
#pragma once

#include "base/bytes.h"

/* Zero is an empty set. Segments grow one by one, so that growth needs no second copy. */
struct key_set {
    struct key_segment {
        uint64_t *slots;
        uint32_t count, capacity;
    } segments[256];
};

/* A key is its bytes and a `salt`. Adding returns false if the key was there. */
bool key_set_add(struct key_set *set, struct slice key, uint64_t salt);
bool key_set_has(const struct key_set *set, struct slice key, uint64_t salt);
/* Leaves the set empty and usable. */
void key_set_free(struct key_set *set);
