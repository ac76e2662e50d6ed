#include "list/heat.h"

#include <ctype.h>
#include <math.h>

enum { FIRST_SLOTS = 1024, LONGEST_COUNT = 40 };

struct heat_slot {
    uint64_t hash;
    struct heated *entry; /* NULL in a free slot */
};

static void enlarge(struct heat_table *table) {
    const size_t count = MAX(table->slot_count * 2, (size_t)FIRST_SLOTS);
    struct heat_slot *slots = allocate(count, sizeof *slots);
    for (size_t i = 0; i < table->slot_count; i++) {
        if (table->slots[i].entry == NULL)
            continue;
        size_t at = table->slots[i].hash & (count - 1);
        while (slots[at].entry != NULL)
            at = (at + 1) & (count - 1);
        slots[at] = table->slots[i];
    }
    free(table->slots);
    table->slots = slots;
    table->slot_count = count;
}

void heat_add(struct heat_table *table, struct slice entry, double heat, struct place place) {
    if (table->count >= table->slot_count / 4 * 3)
        enlarge(table);
    const uint64_t hash = slice_hash(entry, 0);
    const size_t mask = table->slot_count - 1;
    size_t at = hash & mask;
    for (; table->slots[at].entry != NULL; at = (at + 1) & mask) {
        struct heated *known = table->slots[at].entry;
        if (table->slots[at].hash == hash && slice_equal(heated_bytes(known), entry)) {
            known->heat += heat;
            return;
        }
    }
    struct heated *added = arena_allocate(&table->arena, 1, sizeof *added + entry.length);
    *added = (struct heated){heat, place, (uint32_t)table->count, (uint32_t)entry.length};
    memcpy(added->bytes, entry.data, entry.length);
    table->slots[at] = (struct heat_slot){hash, added};
    APPEND(table->entries, table->count, table->capacity, added);
}

void heat_close(struct heat_table *table) {
    free(table->slots);
    table->slots = NULL;
}

static int hottest_first(const void *left, const void *right) {
    const struct heated *a = *(struct heated *const *)left, *b = *(struct heated *const *)right;
    const int order = (a->heat < b->heat) - (a->heat > b->heat);
    return order != 0 ? order : (a->number > b->number) - (a->number < b->number);
}

void heat_rank(struct heat_table *table) {
    if (table->count > 0)
        qsort(table->entries, table->count, sizeof(struct heated *), hottest_first);
}

void heat_free(struct heat_table *table) {
    free(table->slots);
    free(table->entries);
    arena_free(&table->arena);
    *table = (struct heat_table){0};
}

/* The length of a mark that stands before a group of three digits, or 0. */
static size_t group_mark(struct slice text) {
    static const char *const marks[] = {",", " ", "'", "\u00a0", "\u202f", "\u2019"};
    for (size_t i = 0; i < LENGTH(marks); i++) {
        const struct slice mark = slice_of(marks[i]);
        if (!slice_starts(text, mark))
            continue;
        text = slice_from(text, mark.length);
        return slice_take_digits(&text, SIZE_MAX).length == 3 ? mark.length : 0;
    }
    return 0;
}

bool count_is_absent(struct slice cell) {
    return cell.length == 0 ||
           (!isdigit((unsigned char)cell.data[0]) &&
            slice_is_among(cell,
                           "- -- \u2013 \u2014 ? n/a na <na> nan null none \\n #n/a #nv #div/0! "
                           "#value! #ref! #num! #name? #null! #error!"));
}

bool heat_parse(struct slice text, double *heat) {
    if (text.length == 0 || text.length > LONGEST_COUNT || !isdigit((unsigned char)text.data[0]))
        return false;
    char plain[LONGEST_COUNT + 1], *end;
    size_t length = 0;
    bool is_whole = true;
    for (size_t at = 0; at < text.length; at++) {
        if (is_whole && !isdigit((unsigned char)text.data[at]))
            at += group_mark(slice_from(text, at));
        is_whole = is_whole && isdigit((unsigned char)text.data[at]);
        plain[length++] = text.data[at];
    }
    plain[length] = '\0';
    *heat = strtod(plain, &end);
    return end == plain + length && isfinite(*heat) && strpbrk(plain, "xX") == NULL;
}

void count_points_note(struct count_points *points, struct slice count, struct place place) {
    struct slice fraction = count;
    const struct slice whole = slice_split(&fraction, '.');
    if (whole.length == count.length) {
        points->has_whole = true;
    } else if (fraction.length != 3 || whole.length > 3 || whole.data[0] == '0') {
        points->has_decimal = true;
    } else if (points->doubtful.text[0] == '\0') {
        points->doubtful = show_quoted(count);
        points->place = place;
    }
}
