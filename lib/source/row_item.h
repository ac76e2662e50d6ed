/* Turns the rows of a tier's query into items: each a key and its value, or a bad row. */
#pragma once

#include "source/source.h"

/* Checks the query, finds the columns of the key and the value, and sets `source->sql`. */
bool row_item_bind(struct source *source, struct error *err);
/* The item is valid until the next call. With `rows: many` its value is the packed row. */
struct item row_item(struct source *source, const struct slice *cells);
/* Turns an item whose value is all the packed rows of its key into their list, or into a bad row.
 * The new value lies in `out`. */
void row_item_encode_list(struct source *source, struct item *item, struct buffer *out);
/* The most that one key's rows may take before they are encoded. It keeps memory bounded. */
uint64_t row_item_most_raw_bytes(const struct tier *tier);
