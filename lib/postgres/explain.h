/* What the planner says of a statement. Every EXPLAIN is asked for and read here. */
#pragma once

#include "postgres/postgres.h"

#include <jansson.h>

/* Zero is ready for use. */
struct explanation {
    double cost, rows; /* of the whole statement */
    struct buffer text;
    json_t *top; /* a step, which has those below it in "Plans" */
    /* Every text of every step, as in "Node Type": "Seq Scan". A list gives one for each member. */
    struct plan_fact {
        const char *field, *text;
    } * facts;
    size_t fact_count, capacity;
};

/* `query` has the statement, its parameters and any `switched_off`. It is left with its outcome. */
bool pg_explain(struct postgres *pg, struct pg_query *query, struct explanation *found,
                struct error *err);
/* Whether some step has that field, and with that text unless it is NULL. */
bool explanation_has(const struct explanation *found, const char *field, const char *text);
void explanation_free(struct explanation *found);

/* It is empty if the step has no such field. */
const char *step_text(const json_t *step, const char *field);
static inline json_t *step_below(const json_t *step, size_t index) {
    return json_array_get(json_object_get(step, "Plans"), index);
}
