/* A tier that is bound to its query's columns, with its list loaded. */
#pragma once

#include "item/item.h"
#include "key/clashes.h"
#include "source/statement.h"

struct source {
    struct session *session;
    const struct tier *tier;
    struct statement statement;
    size_t key_cells[TEMPLATE_MAX_NAMES];
    struct key_form *form;
    struct clashes *clashes; /* shared by all tiers */
    uint64_t possible_clashes;
    struct encoder encoder;
    const char *sql;             /* a list's lookup, or the COPY of a query tier */
    const uint32_t *param_types; /* NULL unless `sql` no longer implies them */
    size_t cell_count;
    struct spool
        items;       /* every shard's: a list's entries, or a query's rows once they are staged */
    bool is_counted; /* `items` is complete */
    uint64_t count;  /* of those in this shard */
    bool id_is_cast; /* the first key column is text, but its parameter is not */
    bool has_large_score;            /* and a warning has named it */
    uint64_t lookups, large_lookups; /* queries so far */
    struct buffer scratch;
    struct arena arena;
};

struct sources {
    struct source *at;
    size_t count;
    struct clashes clashes;
};

/* Prepares the tiers that the options select, and gives each its place in the result. `sources`
 * must not move afterwards.
 * Faults in lists go to the session's problems, and the first also to `err`. */
bool sources_open(struct sources *sources, struct session *session, struct error *err);
void sources_free(struct sources *sources);

/* Turns a row into a value or a bad item, which lasts until the next call. */
struct item source_encode(struct source *source, const struct slice *cells);
/* The items a second that the rate limits let through, or NEVER. */
double source_pace(const struct source *source);
/* Adds to `items`. */
bool source_keep(struct source *source, const struct item *item, struct error *err);
/* Names the tier in an error that `query` caused. Returns false. */
bool source_failure(const struct source *source, const struct pg_query *query, struct error *err);
