/* follow.delete_again: batches that wait for their second pass, oldest first. A position waits
 * behind them, since it may be confirmed only when they are done. */
#pragma once

#include "base/clock.h"
#include "base/spool.h"
#include "follow/pending.h"

/* Zero is an empty queue. One spool is read while the other is added to, so neither grows for ever.
 */
struct second_passes {
    struct spool older, newer;
    uint64_t offset;        /* in `older` */
    size_t count, outdated; /* batches: all, and the first ones whose positions are forgotten */
    double first_due;       /* by clock_now, while `count` is above 0 */
};

bool second_passes_add(struct second_passes *queue, struct slice marks, uint64_t position,
                       double due, struct error *err);
/* When second_passes_take should be called next, or NEVER. */
double second_passes_due(const struct second_passes *queue);
/* Moves the keys that are due to `keys`, until that is full, and sets `*position` to what may be
 * confirmed after them. Positions that were added before second_passes_forget_positions give 0. */
bool second_passes_take(struct second_passes *queue, struct pending *keys, uint64_t *position,
                        struct error *err);
void second_passes_forget_positions(struct second_passes *queue);
void second_passes_free(struct second_passes *queue);
