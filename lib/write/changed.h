/* Holds rows back, a page at a time, until Redis has said which of their keys hold something else.
 */
#pragma once

#include "transfer/transfer.h"

/* Set the first six; the rest is zero. It must live until the session has settled. */
struct changes {
    /* Sets the state of a page's keys before their values are read. May be NULL. */
    bool (*screen)(void *context, struct tier_progress *progress, struct page *page,
                   struct error *err);
    /* Gets each item. KEY_CHANGED says that a copy of its key disagrees with it. */
    bool (*take)(void *context, struct tier_progress *progress, const struct item *item,
                 struct error *err);
    void *context;
    struct session *session;
    /* Whether a key that has no row holds something that is not the tier's. It then becomes
     * KEY_LEFT. May be NULL, and may not wait. */
    bool (*is_foreign)(void *context, struct tier_progress *progress, struct slice key,
                       const reply *answer, struct arena *scratch);

    /* If set, it judges each copy's reply itself, and `take` may be NULL. It may not wait. */
    void (*inspect)(const struct tier_progress *progress, const struct item *item,
                    struct slice name, const reply *answer);

    struct tier_progress *progress;
    struct page page;
    const struct item *large_item; /* the page's only item, if it is too large to copy */
    size_t value_bytes;
    struct buffer name;
    struct arena decoded; /* for one reply at a time */
};

/* Both may wait, and call `take`. Flush before the items of another tier are added. */
bool changes_add(struct changes *changes, struct tier_progress *progress, const struct item *item,
                 struct error *err);
bool changes_flush(struct changes *changes, struct error *err);
void changes_free(struct changes *changes);
