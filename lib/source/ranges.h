/* The source of a query tier with split_by: a short COPY for each range of a column. Its `items`
 * hold one range at a time, which its kind's `read` reads again. Until the last range its `count`
 * and `total` are estimates. */
#pragma once

#include "source/source.h"

/* Where the names of a split tier's keys can come up again. The answers rest on the plan and the
 * columns' types alone, so all shards give the same. */
/* Whether no name can come up in two ranges. */
bool split_keeps_names_apart(const struct source *source);

static inline bool source_reads_ranges(const struct source *source) {
    return source->sample != NULL && !source->is_counted;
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

/* Reads source_sample's rows again. The handler may not wait. */
bool split_read_sample(struct source *source, item_handler *handler, void *context,
                       struct error *err);
