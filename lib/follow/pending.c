#include "follow/pending.h"

enum { FULL_COUNT = 1 << 16, FULL_BYTES = 4 << 20 };

struct mark_header {
    uint32_t target : 30, kind : 2, length;
};

bool mark_next(struct slice *marks, struct mark *mark) {
    if (marks->length == 0)
        return false;
    struct mark_header header;
    memcpy(&header, marks->data, sizeof header);
    *mark = (struct mark){
        header.target, {marks->data + sizeof header, header.length}, (enum mark_kind)header.kind};
    *marks = slice_from(*marks, sizeof header + header.length);
    return true;
}

void pending_add(struct pending *pending, struct mark mark) {
    if (!key_set_add(&pending->known, mark.parts, mark.target << 2 | mark.kind))
        return;
    const struct mark_header header = {mark.target & (UINT32_MAX >> 2), mark.kind & 3U,
                                       (uint32_t)mark.parts.length};
    buffer_add(&pending->marks, (struct slice){(const char *)&header, sizeof header});
    buffer_add(&pending->marks, mark.parts);
    pending->count++;
}

void pending_add_all(struct pending *pending, struct slice marks) {
    for (struct mark mark; mark_next(&marks, &mark);)
        pending_add(pending, mark);
}

bool pending_is_full(const struct pending *pending) {
    return pending->count >= FULL_COUNT || pending->marks.length >= FULL_BYTES;
}

void pending_clear(struct pending *pending) {
    key_set_free(&pending->known);
    buffer_reset(&pending->marks);
    pending->count = 0;
}

void pending_free(struct pending *pending) {
    pending_clear(pending);
    buffer_free(&pending->marks);
}
