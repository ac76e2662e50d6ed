/* Sums the heat of a list's entries, in memory that follows the number of distinct entries. */
#pragma once

#include "base/error.h"
#include "base/text.h"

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

static inline struct slice heated_bytes(const struct heated *entry) {
    return (struct slice){entry->bytes, entry->length};
}

/* What a list's counts show about the meaning of a point in them. Zero is before the first. */
struct count_points {
    bool has_whole, has_decimal;
    struct shown doubtful; /* the first count such as 12.345 */
    struct place place;
};

/* Whether each point may be a thousands mark, as in 12.345 beside 870, so that the order is open.
 */
static inline bool count_points_are_ambiguous(const struct count_points *points) {
    return points->has_whole && !points->has_decimal && points->doubtful.text[0] != '\0';
}

void heat_add(struct heat_table *table, struct slice entry, double heat, struct place place);
/* Frees the index. Nothing may be added afterwards. */
void heat_close(struct heat_table *table);

/* Puts the hottest first. Entries of equal heat keep their order. */
void heat_rank(struct heat_table *table);

void heat_free(struct heat_table *table);
/* Whether a cell is empty, or is what exports write where they have no number. */
bool count_is_absent(struct slice cell);
/* Reads a count as exports write it: 12345, 12,345, 12 345 or 12.5. */
bool heat_parse(struct slice text, double *heat);

void count_points_note(struct count_points *points, struct slice count, struct place place);
