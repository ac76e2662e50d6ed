/* A tier as `learn` proposes it. */
#pragma once

#include "infer/origin.h"

struct draft {
    const char *name, *key, *query;
    const char *table;
    const char *parents_query; /* its hot_keys, or NULL; with it, `query` has the lookup */
    const char *split_by;      /* or NULL */
    const char *lookup; /* the condition that the query needs once it has hot_keys, or NULL */
    struct slice glob;  /* of the keys that it was learned from; its data is NULL without any */
    const char *cache, *value; /* as YAML, or NULL for the defaults */
    const char *marker;        /* as YAML, or NULL */
    double ttl;                /* 0 if the keys show none */
    struct names unexplained;  /* fields */
    struct names doubts;       /* what must be put right by hand, each in a sentence */
};

struct draft draft_from_origin(const struct origin *origin, const struct live_values *values,
                               struct slice glob, struct arena *arena);
/* For a table that has no keys yet. `match` is a SCAN pattern to shape the key by, or NULL. */
struct draft draft_from_table(const struct table *table, const char *match, struct arena *arena);
