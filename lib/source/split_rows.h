/* The source of a query tier with split_by: a short COPY for each range of a column. Its `items`
 * hold one range at a time, which its kind's `read` reads again. Until the last range its `count`
 * and `total` are estimates. */
#pragma once

#include "source/source.h"

static inline bool source_reads_ranges(const struct source *source) {
    return source->split != NULL && !source->is_counted;
}

/* Begins again at the first range. */
void split_rewind(struct source *source);
/* Replaces the items with those of the next range. If that leaves some of the `wanted` items
 * unread, it also starts on the range after it. `pace` is in rows a second. */
bool split_advance(struct source *source, uint64_t wanted, double pace, struct error *err);
/* Whether the items are those of the last range. */
bool split_has_ended(const struct source *source);
/* Whether all rows of one value always come in the same items. */
bool split_gives_whole_values(const struct source *source);
/* Reads every range into the items. */
bool split_read_whole(struct source *source, struct error *err);

/* Reads source_sample's rows again. The handler may not wait. */
bool split_read_sample(struct source *source, item_handler *handler, void *context,
                       struct error *err);
/* Cancels what is running. Takes any source. */
void split_free(struct source *source);
