/* Which column each field of the application's values comes from, under one driver's types. */
#pragma once

#include "infer/records.h"
#include "value/difference.h"

struct sources {
    struct field_source *fields; /* without their aliases */
    size_t count, unexplained, casts;
    size_t same_cells;
    bool has_symbols;               /* as its names */
    enum difference_kind *verdicts; /* for each record, by the fields that are explained */
};

/* `rule` gives the cache, the format and the types. */
struct sources sources_find(const struct evidence *evidence, const struct records *records,
                            const struct value_rule *rule, struct arena *arena);
