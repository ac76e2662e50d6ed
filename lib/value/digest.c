#include "value/digest.h"

#include "base/number_map.h"
#include "protocol/resp.h"
#include "value/number.h"

/* Redis spells a score in its own way. */
static uint64_t hash_score(struct slice text, uint64_t seed) {
    const double score = number_to_double(text) + 0.0; /* and -0 as 0 */
    return slice_hash((struct slice){(const char *)&score, sizeof score}, seed);
}

uint64_t digest_words(enum stored_type type, const struct slice *words, size_t count) {
    uint64_t digest = 0;
    if (type == STORED_LIST) {
        for (size_t i = 0; i < count; i++)
            digest = slice_hash(words[i], digest + 1);
        return digest;
    }
    const size_t width = type == STORED_SET ? 1 : 2;
    SCOPED(number_map) seen = {0};
    for (size_t end = count; end >= width; end -= width) {
        const struct slice *element = &words[end - width];
        const uint64_t name = slice_hash(element[type == STORED_ZSET], 0);
        if ((*number_map_at(&seen, name))++ == 0)
            digest += type == STORED_SET    ? name
                      : type == STORED_HASH ? slice_hash(element[1], name)
                                            : hash_score(element[0], name);
    }
    return digest;
}

uint64_t digest_value(enum stored_type type, struct slice value, size_t words) {
    if (words == 0)
        return slice_hash(value, 0);
    struct slice *split = allocate(words, sizeof *split);
    for (size_t i = 0; i < words; i++)
        split[i] = resp_take(&value);
    const uint64_t digest = digest_words(type, split, words);
    free(split);
    return digest;
}
