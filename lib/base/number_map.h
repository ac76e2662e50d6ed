/* A map from 64-bit numbers to 32-bit numbers, where 0 is the value of every absent key. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Zero is an empty map. To walk it, take each slot below `capacity` whose value is not 0. */
struct number_map {
    uint64_t *keys;
    uint32_t *values;
    size_t count, capacity;
};

uint32_t number_map_get(const struct number_map *map, uint64_t key);
/* The key's value, which the caller must leave above 0. Valid until the map changes. */
uint32_t *number_map_at(struct number_map *map, uint64_t key);
void number_map_clear(struct number_map *map);
void number_map_free(struct number_map *map);
