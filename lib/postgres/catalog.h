/* Questions that preheat asks PostgreSQL about itself. */
#pragma once

#include "postgres/postgres.h"

struct pg_type {
    const char *name; /* ready for a cast */
    enum column_type type;
    bool is_array;
};

/* With `element`, describes the elements of an array type. */
bool pg_describe_type(struct postgres *pg, uint32_t oid, bool element, struct pg_type *type,
                      struct arena *arena, struct error *err);

struct pg_load {
    double active;       /* client connections, ours aside; NAN if the role cannot see them all */
    double transactions; /* a counter, for this database */
};

bool pg_measure_load(struct postgres *pg, struct pg_load *load, struct error *err);
bool pg_is_standby(struct postgres *pg, bool *is_standby, struct error *err);
/* Fails with ERROR_PLAN if `standby` does not replicate from `primary`. */
bool pg_check_primary(struct postgres *standby, struct postgres *primary, struct error *err);
/* Waits until `standby` has replayed all that `primary` has committed by now. Its later
 * statements wait for the same position, each on the server that it runs on. */
bool pg_await_replay(struct postgres *standby, struct postgres *primary, struct loop *loop,
                     double timeout, struct error *err);

struct table_name {
    const char *schema, *name;
    const char *sql; /* both, quoted */
};

/* Equal values whose types have the same kind are spelled alike, unless that is SPELLING_SEVERAL.
 */
enum spelling_kind {
    SPELLING_SEVERAL,
    SPELLING_INTEGER,
    SPELLING_TEXT,
    SPELLING_BOOL,
    SPELLING_UUID,
    SPELLING_DATE,
    SPELLING_TIMESTAMP,
    SPELLING_TIMESTAMPTZ
};
enum spelling_kind pg_type_spelling(uint32_t type);

struct table_facts {
    uint32_t oid; /* 0 if there is no such table */
    struct table_name name;
    char kind; /* pg_class.relkind */
    struct table_column {
        const char *name;
        int number;
        int key_position; /* in the primary key, from 1; else 0 */
        bool is_generated;
        const char *sql, *type; /* its quoted name, and its type, ready for a cast */
        enum spelling_kind spelling;
    } * columns;
    size_t column_count;
};

struct column_origin {
    struct table_facts table;
    const char *column; /* NULL for an expression, and for a column of a UNION */
};

/* `name` is spelled as in SQL. If it is NULL, `oid` says which table is meant. */
bool table_facts_load(struct postgres *pg, const char *name, uint32_t oid,
                      struct table_facts *facts, struct arena *arena, struct error *err);

/* The table itself, or the root of a partition. 0 if there is no such table. */
bool pg_find_root(struct postgres *pg, const char *schema, const char *name, uint32_t *oid,
                  struct error *err);
/* False for views, foreign tables and the catalog. */
bool table_sends_changes(const struct table_facts *facts);
/* NULL if it has none of that name. */
const struct table_column *table_facts_column(const struct table_facts *facts, const char *name);

/* Looks through views, as far as they hand a column on as it is. */
bool column_origin_find(struct postgres *pg, struct pg_origin source, struct column_origin *origin,
                        struct arena *arena, struct error *err);
