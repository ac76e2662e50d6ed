#include "follow/second_pass.h"

/* Waiting this much longer lets many small batches share one query. */
static const double GATHER_SECONDS = 0.05;

struct header {
    double due;
    uint64_t position;
};

bool second_passes_add(struct second_passes *queue, struct slice marks, uint64_t position,
                       double due, struct error *err) {
    const struct header header = {due, position};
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
        struct header header;
        memcpy(&header, record.data, sizeof header);
        queue->first_due = header.due;
        if (header.due > now || pending_is_full(keys))
            break;
        queue->offset = next;
        struct slice marks = slice_from(record, sizeof header);
        for (struct mark mark; mark_next(&marks, &mark);)
            pending_add(keys, mark);
        if (queue->outdated > 0)
            queue->outdated--;
        else if (header.position > 0)
            *position = header.position;
    }
    return true;
}

void second_passes_forget_positions(struct second_passes *queue) {
    queue->outdated = queue->count;
}

void second_passes_free(struct second_passes *queue) {
    spool_free(&queue->older);
    spool_free(&queue->newer);
}
