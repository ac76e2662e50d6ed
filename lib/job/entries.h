/* Loads a tier's hot keys in PostgreSQL's own spelling. From then on an entry and its row have
 * the same key, byte for byte, and the key is known before the row is read. */
#pragma once

#include "job/source.h"

/* Faults in single entries go to the session's problems. */
bool entries_load(struct source *source, struct error *err);

/* Adds an entry whose values are spelled right already. */
bool entries_add(struct source *source, const struct slice *values, struct error *err);
