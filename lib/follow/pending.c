#include "follow/pending.h"

#include "base/clock.h"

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

/* With no new change to go with, a second pass waits this much longer, so that many share a query.
 */
static const double GATHER_SECONDS = 0.01;

struct pass_header {
    double due;
    uint64_t position;
};

bool second_passes_add(struct second_passes *queue, struct slice marks, uint64_t position,
                       double due, struct error *err) {
    const struct pass_header header = {due, position};
    char *record = spool_append(&queue->newer, sizeof header + marks.length, err);
    if (record == NULL)
        return false;
    memcpy(record, &header, sizeof header);
    memcpy(record + sizeof header, marks.data, marks.length);
    if (queue->count++ == 0)
        queue->first_due = due;
    return true;
}

double second_passes_due(const struct second_passes *queue) {
    return queue->count > 0 ? queue->first_due + GATHER_SECONDS : NEVER;
}

static void turn_over(struct second_passes *queue) {
    spool_clear(&queue->older);
    const struct spool emptied = queue->older;
    queue->older = queue->newer;
    queue->newer = emptied;
    queue->offset = 0;
}

bool second_passes_take(struct second_passes *queue, struct pending *keys, uint64_t *position,
                        struct error *err) {
    *position = 0;
    for (const double now = clock_now(); queue->count > 0; queue->count--) {
        if (queue->offset == spool_size(&queue->older))
            turn_over(queue);
        uint64_t next = queue->offset;
        struct slice record;
        if (!spool_read(&queue->older, &next, &record, err))
            return false;
        struct pass_header header;
        memcpy(&header, record.data, sizeof header);
        queue->first_due = header.due;
        if (header.due > now || pending_is_full(keys))
            break;
        queue->offset = next;
        pending_add_all(keys, slice_from(record, sizeof header));
        if (queue->outdated > 0)
            queue->outdated--;
        else if (header.position > 0)
            *position = header.position;
    }
    return true;
}
