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

/* What the planner says of a statement. Zero is ready for use. */
struct explanation {
    double cost, rows;   /* of the whole statement */
    struct buffer lines; /* each followed by a NUL */
};

/* `query` has the statement, which may begin with EXPLAIN's options, and its parameters. */
bool pg_explain(struct postgres *pg, struct pg_query *query, struct explanation *found,
                struct error *err);
bool explanation_has(const struct explanation *found, const char *text);
void explanation_free(struct explanation *found);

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
