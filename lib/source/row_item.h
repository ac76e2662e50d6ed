/* Turns the rows of a tier's query into items: each a key and its value, or a bad row. */
#pragma once

#include "source/source.h"

/* Checks the query, finds the columns of the key and the value, and sets `source->sql`. */
bool row_item_bind(struct source *source, struct error *err);
/* The item is valid until the next call. */
struct item row_item(struct source *source, const struct slice *cells);
