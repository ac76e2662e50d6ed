#include "value/footprint.h"

#include "protocol/resp.h"

enum {
    OBJECT = 16,
    TABLE_ENTRY = 24,
    TABLE_SLOT = 12, /* tables are between half full and full */
    EMBEDDED_STRING = 44,
    PACKED_ELEMENTS = 128,
    PACKED_HASH_FIELDS = 512,
    PACKED_LENGTH = 64,
    SKIP_LIST_NODE = 56,
    SKIP_LIST = 700,
    LIST_HEAD = 96,
};

static bool is_at_least(const char *version, long major, long minor) {
    char *rest;
    const long found = strtol(version, &rest, 10);
    return found > major || (found == major && *rest == '.' && strtol(rest + 1, NULL, 10) >= minor);
}

enum key_layout key_layout_of(const struct info *info) {
    if (is_at_least(info->redis_version, 8, 2) || is_at_least(info->valkey_version, 8, 1))
        return LAYOUT_EMBEDDED;
    return is_at_least(info->redis_version, 7, 2) ? LAYOUT_SLIM_SETS : LAYOUT_CLASSIC;
}

/* jemalloc has four size classes for each doubling, and none finer than 16 bytes. */
static size_t allocation(size_t size) {
    size_t step = 16;
    while (step * 8 < size)
        step *= 2;
    return size <= 8 ? 8 : roundup(size, step);
}

static size_t string_size(size_t length) {
    return length + 1 + (length < 32 ? 1 : length < 256 ? 3 : length < 65536 ? 5 : 9);
}

static bool is_integer(struct slice text) {
    const uint64_t largest = 999999999999999999;
    return decimal_read(text, largest, &(uint64_t){0}) && (text.data[0] != '0' || text.length == 1);
}

static size_t collection_size(enum key_layout layout, enum stored_type type, struct slice value,
                              size_t words) {
    const size_t elements = type == STORED_HASH || type == STORED_ZSET ? words / 2 : words;
    size_t packed = 7, apart = 0, longest = 0;
    bool all_integers = true;
    for (size_t i = 0; i < words; i++) {
        const struct slice word = resp_take(&value);
        const bool integer = is_integer(word);
        all_integers &= integer;
        longest = MAX(longest, word.length);
        packed += integer ? 2 + word.length * 2 / 5 : word.length + (word.length < 64 ? 2 : 4);
        apart += type == STORED_ZSET && i % 2 == 0 ? SKIP_LIST_NODE
                                                   : allocation(string_size(word.length));
    }
    if (type == STORED_LIST)
        return (layout == LAYOUT_CLASSIC ? LIST_HEAD : 0) +
               (packed < 8192 ? allocation(packed) : packed + packed / 32);
    if (type == STORED_SET && all_integers && elements <= PACKED_HASH_FIELDS)
        return allocation(8 + elements * (longest < 5 ? 2 : longest < 10 ? 4 : 8));
    if (longest <= PACKED_LENGTH &&
        elements <= (type == STORED_HASH ? PACKED_HASH_FIELDS : PACKED_ELEMENTS) &&
        (type != STORED_SET || layout != LAYOUT_CLASSIC))
        return allocation(packed);
    const bool has_entries =
        layout == LAYOUT_CLASSIC || (layout == LAYOUT_SLIM_SETS && type != STORED_SET);
    const size_t entry = has_entries ? allocation(TABLE_ENTRY) : 0;
    return 64 + (size_t)(type == STORED_ZSET ? SKIP_LIST : 0) + apart +
           elements * (entry + TABLE_SLOT);
}

/* A short value is packed with the two expiries. A longer one makes a table of the three fields. */
static size_t data_field_size(enum key_layout layout, size_t length) {
    const size_t entry = layout == LAYOUT_EMBEDDED ? 0 : allocation(TABLE_ENTRY);
    return length <= PACKED_LENGTH ? allocation(38 + length)
                                   : 64 + 5 * allocation(8) + 3 * (entry + TABLE_SLOT) +
                                         allocation(string_size(length));
}

size_t footprint_unreported(enum key_layout layout) {
    return layout == LAYOUT_EMBEDDED ? 2 * (size_t)(TABLE_SLOT + 2)
                                     : 2 * (allocation(TABLE_ENTRY) + TABLE_SLOT) - TABLE_ENTRY;
}

size_t footprint(enum key_layout layout, enum stored_type type, size_t key_length,
                 struct slice value, size_t words) {
    const bool embeds = words == 0 && type != STORED_DATA_FIELD && value.length <= EMBEDDED_STRING;
    const size_t inside = embeds && !is_integer(value) ? value.length + 4 : 0;
    const size_t outside = words > 0                   ? collection_size(layout, type, value, words)
                           : type == STORED_DATA_FIELD ? data_field_size(layout, value.length)
                           : embeds                    ? 0
                                                       : allocation(string_size(value.length));
    if (layout == LAYOUT_EMBEDDED)
        return 2 * (size_t)(TABLE_SLOT + 2) +
               allocation(OBJECT + 9 + string_size(key_length) + inside) + outside;
    return 2 * (allocation(TABLE_ENTRY) + TABLE_SLOT) + allocation(string_size(key_length)) +
           allocation(OBJECT + inside) + outside;
}

/* A string's allocation is at most a quarter larger than its text, plus a header and padding. */
double footprint_most(uint64_t count, uint64_t bytes) {
    const size_t header_and_padding = 19;
    const size_t each = 2 * (allocation(TABLE_ENTRY) + TABLE_SLOT + header_and_padding) + OBJECT;
    return (double)count * (double)each + (double)bytes * 1.25;
}
