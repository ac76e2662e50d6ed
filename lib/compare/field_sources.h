/* Which column each field of the application's values comes from, under one driver's types. */
#pragma once

#include "compare/evidence.h"
#include "value/difference.h"

/* One field of the application's value. A value that is one cell has one, whose name is "". So have
 * a list's or set's members, and both halves of a zset's or a hash's pairs. */
struct field_source {
    const char *name;            /* as the application spells it */
    const struct column *column; /* NULL if no column explains it */
    const char *alias;           /* the query must say AS this; NULL if the column's name will do */
    const char *cast;            /* the query must cast to this type, such as "text"; or NULL */
    /* With no `column`: one that has the field's name, but other values. May be NULL. */
    const struct column *namesake;
    bool namesake_has_its_type; /* so only the data differs, though in every sample */
};

struct field_sources {
    struct field_source *fields; /* without their aliases */
    size_t count, unexplained, casts;
    size_t same_cells;
    bool has_symbols;               /* as its names */
    enum difference_kind *verdicts; /* for each record, by the fields that are explained */
};

/* `rule` gives the cache, the format and the types. */
struct field_sources field_sources_find(const struct evidence *evidence,
                                        const struct records *records,
                                        const struct value_rule *rule, struct arena *arena);
