/* A user's SQL, checked against the server before anything is written. */
#pragma once

#include "session/session.h"

struct statement {
    const char *body; /* with no final ; or comment, so that it can stand in parentheses */
    struct pg_description description;
};

/* Finds its columns, and has the server plan it, check permissions and refuse writes, all without
 * reading a row. On failure `*place` is where in the plan the fault lies. */
bool statement_prepare(struct statement *statement, struct session *session,
                       const struct sql_text *sql, struct arena *arena, struct place *place,
                       struct error *err);
/* The statement as a table `q` with columns c0, c1, ..., whatever their names were. */
void statement_add_as_table(const struct statement *statement, struct buffer *sql);
/* Whether an error from running a query is about that query, and so should name its place. */
bool error_is_about_query(const struct error *err, const struct pg_query *query);
