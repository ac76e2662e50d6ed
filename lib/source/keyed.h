/* Reads the rows of given keys by their tier's own query, whether or not the tier has a list. A
 * keyed source is a list source whose entries the caller gives, so a transfer can move it, and its
 * kind's `read` and `lookup_open` work as for any list. */
#pragma once

#include "source/source.h"

struct keyed_use {
    void (*adapt)(struct tier *tier); /* changes the source's copy of its tier */
    bool has_small_batches;
};

/* Gives `keyed` an empty source for each of `sources`, in the same order. Each has its own copy of
 * the tier, and takes entries only if that has rows. `use` may be NULL. `sources` may be freed
 * afterwards, and `keyed` must not move. Call sources_free even if it fails. */
bool keyed_sources_open(struct sources *keyed, const struct sources *sources,
                        const struct keyed_use *use, struct error *err);
/* For a tier with no list: whether the planner finds the row of `entry` for far less than it takes
 * to run the whole query. */
bool keyed_is_selective(struct source *keyed, const struct item *entry, bool *is_selective,
                        struct error *err);
/* Runs `query` with the cells of these entries as its arrays, once or twice over. If it fails
 * because some cell is one that its type cannot hold, it sets `*is_refused`, and leaves the error
 * bare. */
bool keyed_ask(const struct source *source, const struct page *entries, size_t from, size_t to,
               struct pg_query query, bool *is_refused, struct error *err);

/* Whether the key's columns can hold these cells. A lookup of other cells would fail. */
bool keyed_can_hold(const struct source *keyed, const struct slice *cells);
/* Adds an entry to the source's `items`. */
bool keyed_add(struct source *keyed, const struct item *entry, struct error *err);
/* Forgets all entries, and the rows that were seen. */
void keyed_sources_clear(struct sources *keyed);

static inline const struct column *source_key_column(const struct source *source, size_t name) {
    return &source->statement.description.columns.at[source->key_cells[name]];
}
