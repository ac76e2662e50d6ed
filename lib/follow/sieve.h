/* Asks PostgreSQL about the cells of many entries, and keeps those that pass. The cells come from
 * names in Redis, so one that its column's type refuses is dropped, and is no error. */
#pragma once

#include "source/source.h"

/* Keeps the entries whose cells PostgreSQL would spell just so. It asks only if preheat cannot
 * spell their types itself, or the database may lack some of their characters. */
bool sieve_well_spelled(const struct source *source, struct spool *entries, struct error *err);
/* Keeps the entries that have no row in the table that the key comes from, whatever the tier's
 * query selects of it. It keeps none if the key comes from no table. */
bool sieve_gone(const struct source *source, struct spool *entries, struct error *err);
