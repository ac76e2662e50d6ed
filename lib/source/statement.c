#include "source/statement.h"

#include "protocol/sql_lexer.h"

/* The line of a fault in a | block, which begins on the line after its mark. */
static struct place place_in(const struct sql_text *sql, size_t position) {
    if (!sql->keeps_lines || position == 0)
        return sql->place;
    struct place place = {sql->place.file, sql->place.line + 1, 0};
    for (const char *at = sql->text; *at != '\0'; at++) {
        const bool continues_character = (*at & 0xc0) == 0x80;
        if (!continues_character && --position == 0)
            break;
        place.line += *at == '\n' && at[1] != '\0';
    }
    return place;
}

void statement_add_as_table(const struct statement *statement, struct buffer *sql) {
    buffer_printf(sql, "(%s) AS q(", statement->body);
    for (size_t i = 0; i < statement->description.columns.count; i++)
        buffer_printf(sql, "%sc%zu", i > 0 ? ", " : "", i);
    buffer_add_char(sql, ')');
}

static bool rehearse(const struct statement *statement, struct session *session,
                     struct error *err) {
    const struct pg_description *description = &statement->description;
    SCOPED(buffer) sql = {0};
    buffer_add(&sql, LITERAL("SELECT * FROM "));
    statement_add_as_table(statement, &sql);
    buffer_add(&sql, LITERAL(" LIMIT 0"));
    const char **nulls = allocate(description->parameter_count, sizeof *nulls);
    struct pg_query query = {
        .sql = buffer_text(&sql), .params = nulls, .param_count = description->parameter_count};
    const bool ok = pg_run(session->pg, &query, err);
    const bool writes =
        strcmp(query.sqlstate, "42601") == 0 || strcmp(query.sqlstate, "0A000") == 0;
    if (!ok && writes)
        error_set(err, ERROR_PLAN, "the query must be a SELECT that only reads");
    free(nulls);
    return ok;
}

bool statement_prepare(struct statement *statement, struct session *session,
                       const struct sql_text *sql, struct arena *arena, struct place *place,
                       struct error *err) {
    *statement = (struct statement){arena_copy(arena, sql->text, sql_scan(sql->text).length),
                                    {.arena = arena}};
    struct pg_query query = {
        .mode = PG_DESCRIBE, .sql = statement->body, .description = &statement->description};
    const bool described = pg_run(session->pg, &query, err);
    *place = place_in(sql, query.error_position);
    if (described && statement->description.columns.count == 0)
        return failure(err, ERROR_PLAN, "the query must be a SELECT that returns columns");
    return described && rehearse(statement, session, err);
}

bool error_is_about_query(const struct error *err, const struct pg_query *query) {
    return err->kind != ERROR_NONE && query->state == PG_FAILED && query->has_given_up;
}
