/* A copy tier's source: its entries are the names of another Redis's keys, and a lookup reads those
 * keys. */
#pragma once

#include "source/source.h"

extern const struct source_kind copy_source;

/* Takes any source. */
void copy_source_free(struct source *source);
