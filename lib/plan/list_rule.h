/* The parts of hot_keys that have a syntax of their own: `pattern` and `each`. */
#pragma once

#include "plan/reader.h"

/* What a pattern's placeholder takes, as in {id:digits}. */
enum capture_kind { CAPTURE_WORD, CAPTURE_DIGITS, CAPTURE_REST };

/* The shape's names have no kind; `kinds` gets one for each. Fails with ERROR_PLAN. */
bool pattern_shape_parse(struct template *shape, enum capture_kind *kinds, const char *text,
                         const struct tier *tier, struct arena *arena, struct error *err);

/* Checks hot_keys.each against the key, and fills each_values. */
void check_each(const struct reader *reader, struct tier *tier);

/* How many keys one entry of the list stands for. */
static inline size_t each_combinations(const struct tier *tier) {
    size_t product = 1;
    for (size_t i = 0; i < tier->key.name_count; i++)
        product *= MAX(tier->hot_keys.each_values[i].count, 1);
    return product;
}

/* Sets `listed` to the numbers of the placeholders that the list must give, and counts them. */
static inline size_t listed_names(const struct tier *tier, size_t *listed) {
    size_t count = 0;
    for (size_t i = 0; i < tier->key.name_count; i++)
        if (tier->hot_keys.each_values[i].count == 0)
            listed[count++] = i;
    return count;
}
