/* Notices migrations. Each tier and filter has a stamp, which changes with the tables, views,
 * types, functions, publications and role that it may depend on. */
#pragma once

#include "postgres/catalog.h"

/* Zero has no targets. They are numbered as in pending.h. */
struct schema {
    struct buffer relations; /* a JSON list, with a list of OIDs for each target */
    struct buffer stamps;    /* each followed by a NUL */
};

/* Adds the next target. `query` is NULL if it has none; `tables` has more OIDs, each after a comma.
 */
bool schema_add(struct schema *schema, struct postgres *pg, const struct pg_description *query,
                const char *tables, struct error *err);
/* Replaces `stamps` with those that the schema's relations have now. */
bool schema_take_stamps(const struct schema *schema, struct postgres *pg, struct buffer *stamps,
                        struct error *err);
void schema_free(struct schema *schema);
