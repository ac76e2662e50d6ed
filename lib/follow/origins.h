/* What the catalog says of a table, and of where a query's column comes from. */
#pragma once

#include "follow/links.h"

struct table_facts {
    uint32_t oid; /* 0 if there is no such table */
    struct table_name name;
    char kind; /* pg_class.relkind */
    struct table_column {
        const char *name;
        int number;
        int key_position; /* in the primary key, from 1; else 0 */
        bool is_generated;
    } * columns;
    size_t column_count;
};

/* `name` is spelled as in SQL. If it is NULL, `oid` says which table is meant. */
bool table_facts_load(struct postgres *pg, const char *name, uint32_t oid,
                      struct table_facts *facts, struct arena *arena, struct error *err);
/* NULL if it has none of that name. */
const struct table_column *table_facts_column(const struct table_facts *facts, const char *name);

struct column_origin {
    struct table_facts table;
    const char *column; /* NULL for an expression, and for a column of a UNION */
};

/* Looks through views, as far as they hand a column on as it is. */
bool column_origin_find(struct postgres *pg, struct pg_origin source, struct column_origin *origin,
                        struct arena *arena, struct error *err);
