/* The keys that have changed and are not made right yet. Each is kept once, however often it
 * changes. */
#pragma once

#include "base/key_set.h"
#include "base/spool.h"
#include "plan/plan.h"

/* A changed key. Targets number the plan's tiers first, and then its Bloom filters. `parts` are as
 * in key/template.h, and empty for a key with no placeholder. */
struct mark {
    size_t target;
    struct slice parts;
    enum mark_kind {
        MARK_KEY,
        MARK_UNPLANNED, /* the key goes unless the plan has it; a MARK_WHOLE sees to it if so */
        MARK_WHOLE, /* any key may have changed; `parts` are the cause, and a watch that would avoid
                       it */
    } kind;
};

static inline const char *target_name(const struct plan *plan, size_t target) {
    return target < plan->tiers.count ? plan->tiers.at[target].name
                                      : plan->blooms.at[target - plan->tiers.count].key;
}

#define MIGRATION_CAUSE LITERAL("a migration\0\0")

/* Zero is an empty set. */
struct pending {
    struct buffer marks; /* in order of arrival, for mark_next */
    struct key_set known;
    size_t count;
};

void pending_add(struct pending *pending, struct mark mark);
void pending_add_all(struct pending *pending, struct slice marks); /* those of another set */
/* Whether the set has reached the size at which it should be applied. It still takes more. */
bool pending_is_full(const struct pending *pending);
void pending_clear(struct pending *pending);
void pending_free(struct pending *pending);

/* Takes the first mark off the bytes of a set's `marks`. False at their end. */
bool mark_next(struct slice *marks, struct mark *mark);

/* follow.delete_again: batches that wait for their second pass, oldest first. A position waits
 * behind them, since it may be confirmed only when they are done. */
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
 * confirmed after them. Outdated positions give 0. */
bool second_passes_take(struct second_passes *queue, struct pending *keys, uint64_t *position,
                        struct error *err);
