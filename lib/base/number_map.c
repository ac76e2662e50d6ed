#include "base/number_map.h"

#include "base/bytes.h"
#include "base/random.h"

static size_t find(const struct number_map *map, uint64_t key) {
    size_t at = (size_t)((random_mix(key) >> 32) * map->capacity >> 32);
    while (map->values[at] != 0 && map->keys[at] != key)
        at = at + 1 == map->capacity ? 0 : at + 1;
    return at;
}

uint32_t number_map_get(const struct number_map *map, uint64_t key) {
    return map->count == 0 ? 0 : map->values[find(map, key)];
}

static void enlarge(struct number_map *map) {
    struct number_map old = *map;
    map->capacity += map->capacity / 2 + 64;
    map->keys = allocate(map->capacity, sizeof *map->keys);
    map->values = allocate(map->capacity, sizeof *map->values);
    for (size_t i = 0; i < old.capacity; i++) {
        if (old.values[i] == 0)
            continue;
        const size_t at = find(map, old.keys[i]);
        map->keys[at] = old.keys[i];
        map->values[at] = old.values[i];
    }
    number_map_free(&old);
}

uint32_t *number_map_at(struct number_map *map, uint64_t key) {
    if (map->count >= map->capacity - map->capacity / 4)
        enlarge(map);
    const size_t at = find(map, key);
    map->count += map->values[at] == 0;
    map->keys[at] = key;
    return &map->values[at];
}

void number_map_clear(struct number_map *map) {
    if (map->count > 0)
        memset(map->values, 0, map->capacity * sizeof *map->values);
    map->count = 0;
}

void number_map_free(struct number_map *map) {
    free(map->keys);
    free(map->values);
    *map = (struct number_map){0};
}
