#include "source/list_planner.h"

#include "sql/lexer.h"

/* The value of a subquery is not known until the query runs. COALESCE keeps ANY from taking it for
 * a set of rows. */
static const char *hide_parameter(const char *sql, struct slice parameter, struct arena *arena) {
    return arena_printf(arena, "%.*sCOALESCE((SELECT $1))%s", (int)(parameter.data - sql), sql,
                        parameter.data + parameter.length);
}

static void forget_lines(void *context) {
    ((struct buffer *)context)->length = 0;
}

static bool keep_line(void *context, const struct slice *cells, struct error *err) {
    (void)err;
    parts_join(cells, 1, context);
    return true;
}

static bool explain(struct source *source, const char *sql, const char *const *params,
                    struct buffer *lines, struct error *err) {
    struct pg_query query = {.sql = arena_printf(&source->arena, "EXPLAIN (COSTS OFF) %s", sql),
                             .params = params,
                             .param_types = source->statement.description.parameter_types,
                             .param_count = 1,
                             .cell_count = 1,
                             .on_start = forget_lines,
                             .on_row = keep_line,
                             .context = lines};
    return pg_run(source->session->pg, &query, err);
}

static bool is_same_index_scan(struct slice visible, struct slice hidden) {
    const struct slice top = slice_split(&hidden, '\0'),
                       condition = slice_trim(slice_split(&hidden, '\0'));
    return slice_equal(top, slice_split(&visible, '\0')) && slice_starts(top, LITERAL("Index ")) &&
           slice_starts(condition, LITERAL("Index Cond:")) &&
           strstr(condition.data, "COALESCE(") != NULL;
}

bool hide_array_from_planner(struct source *source, const char *const *params, struct error *err) {
    const struct sql_shape shape = sql_scan(source->sql);
    if (shape.parameter_uses != 1)
        return true;
    const char *sql = hide_parameter(source->sql, shape.last_parameter, &source->arena);
    struct buffer visible = {0}, hidden = {0};
    struct error fault;
    const bool explained = explain(source, source->sql, params, &visible, &fault) &&
                           explain(source, sql, params, &hidden, &fault);
    if (explained && is_same_index_scan(buffer_slice(&visible), buffer_slice(&hidden))) {
        source->sql = sql;
        source->param_types = source->statement.description.parameter_types;
    }
    buffer_free(&visible);
    buffer_free(&hidden);
    /* A subquery is not allowed everywhere that a parameter is. */
    return explained || fault.kind == ERROR_PLAN || failure_from(err, &fault);
}
