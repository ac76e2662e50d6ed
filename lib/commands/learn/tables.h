/* The tables and views that the role can read, from PostgreSQL's catalog. */
#pragma once

#include "postgres/postgres.h"

struct readable_table {
    const char *name, *schema;
    const char *sql_name;   /* quoted, and with its schema if the search path needs that */
    const char *qualifier;  /* `name` in quotes, if it needs them */
    struct columns columns; /* those that the role can read */
    struct column_facts {
        const char *sql_name, *sql_type;
        const char *parents_query; /* lists all that its foreign key can refer to, or is NULL */
        bool is_nullable, is_indexed, is_reference;
        bool leads_index; /* a B-tree over all rows begins with it */
    } * facts;
    struct unique_key { /* the primary key comes first */
        size_t *columns;
        size_t count;
    } * unique_keys;
    size_t unique_key_count;
    bool is_view;
};

struct tables {
    struct readable_table *at;
    size_t count;
};

bool tables_read(struct postgres *pg, struct arena *arena, struct tables *tables,
                 struct error *err);
/* Leaves only the table of that name. Fails with ERROR_PLAN if there is none, or several. */
bool tables_keep_named(struct tables *tables, const char *name, struct error *err);

/* The index of the column whose name agrees with `name`, or the number of columns. */
size_t table_find_column(const struct readable_table *table, struct slice name);
