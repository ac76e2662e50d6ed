/* Sums the heat of a list's entries, in memory that follows the number of distinct entries. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

struct heated {
    double heat;
    struct place place; /* where it stood first */
    uint32_t number;    /* how many distinct entries came before it */
    uint32_t length;
    char bytes[];
};

/* Zero is an empty table. */
struct heat_table {
    struct heated **entries; /* in order of appearance, until they are ranked */
    size_t count, capacity;
    struct heat_slot *slots;
    size_t slot_count;
    struct arena arena;
};

void heat_add(struct heat_table *table, struct slice entry, double heat, struct place place);
/* Frees the index. Nothing may be added afterwards. */
void heat_close(struct heat_table *table);
/* Puts the hottest first. Entries of equal heat keep their order. */
void heat_rank(struct heat_table *table);
void heat_free(struct heat_table *table);

/* Reads a count as exports write it: 12345, 12,345, 12 345 or 12.5. */
bool heat_parse(struct slice text, double *heat);

static inline struct slice heated_bytes(const struct heated *entry) {
    return (struct slice){entry->bytes, entry->length};
}
