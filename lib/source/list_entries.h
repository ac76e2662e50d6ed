/* Loads a tier's hot keys in PostgreSQL's own spelling. From then on an entry and its row have
 * the same key, byte for byte, and the key is known before the row is read. */
#pragma once

#include "source/source.h"

/* For a job that reads its lists again and again: the last of each tier that had no fault. */
struct good_lists {
    struct spool *by_tier;
    struct error fault; /* the first for which one of them was used instead */
};

/* Faults in single entries go to the session's problems, unless it has a good list to use. */
bool list_entries_load(struct source *source, struct error *err);

/* Adds an entry whose values are spelled right already. */
bool list_entries_add(struct source *source, const struct slice *values, struct error *err);
