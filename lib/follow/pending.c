#include "follow/pending.h"

enum { FULL_COUNT = 1 << 16, FULL_BYTES = 4 << 20, FIRST_CAPACITY = 256 };

struct mark_header {
    uint32_t target, length;
};

bool mark_next(struct slice *marks, struct mark *mark) {
    if (marks->length == 0)
        return false;
    struct mark_header header;
    memcpy(&header, marks->data, sizeof header);
    *mark = (struct mark){header.target, {marks->data + sizeof header, header.length}};
    *marks = slice_from(*marks, sizeof header + header.length);
    return true;
}

/* The slot that holds the mark, or the empty one where it belongs. */
static uint32_t *slot_for(const struct pending *pending, struct mark mark) {
    for (size_t at = slice_hash(mark.parts, 0) + mark.target;; at++) {
        uint32_t *slot = &pending->slots[at & (pending->capacity - 1)];
        if (*slot == 0)
            return slot;
        struct slice rest = slice_from(buffer_slice(&pending->marks), *slot - 1);
        struct mark held;
        if (mark_next(&rest, &held) && held.target == mark.target &&
            slice_equal(held.parts, mark.parts))
            return slot;
    }
}

static void enlarge(struct pending *pending) {
    free(pending->slots);
    pending->capacity = MAX(pending->capacity * 8, FIRST_CAPACITY);
    pending->slots = allocate(pending->capacity, sizeof *pending->slots);
    struct slice rest = buffer_slice(&pending->marks);
    struct mark mark;
    for (size_t offset = 0; mark_next(&rest, &mark); offset = pending->marks.length - rest.length)
        *slot_for(pending, mark) = (uint32_t)offset + 1;
}

void pending_add(struct pending *pending, struct mark mark) {
    if (pending->count >= pending->capacity - pending->capacity / 4)
        enlarge(pending);
    uint32_t *slot = slot_for(pending, mark);
    if (*slot != 0)
        return;
    *slot = (uint32_t)pending->marks.length + 1;
    const struct mark_header header = {(uint32_t)mark.target, (uint32_t)mark.parts.length};
    buffer_add(&pending->marks, (struct slice){(const char *)&header, sizeof header});
    buffer_add(&pending->marks, mark.parts);
    pending->count++;
}

bool pending_is_full(const struct pending *pending) {
    return pending->count >= FULL_COUNT || pending->marks.length >= FULL_BYTES;
}

/* The table is dropped, so that small sets do not pay for wiping what a large one needed. */
void pending_clear(struct pending *pending) {
    free(pending->slots);
    buffer_reset(&pending->marks);
    *pending = (struct pending){.marks = pending->marks};
}

void pending_free(struct pending *pending) {
    pending_clear(pending);
    buffer_free(&pending->marks);
}
