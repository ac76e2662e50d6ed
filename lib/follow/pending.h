/* The keys that have changed and are not made right yet. Each is kept once, however often it
 * changes. */
#pragma once

#include "base/key_set.h"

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
