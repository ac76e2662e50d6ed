#include "write/repeatable.h"

#include "sql/lexer.h"

bool repeatable_note_snapshot(struct source *source, struct buffer *snapshot, struct error *err) {
    return pg_fetch(source->session->pg, "SELECT pg_catalog.pg_current_snapshot()", NULL, 1,
                    snapshot, err);
}

/* Only "Output" lines count: now() in a condition chooses rows, and does not change a value. */
static bool read_plan_line(void *context, const struct slice *cells, struct error *err) {
    (void)err;
    static const char *const changing[] = {"now()",        "_timestamp()",      "timeofday()",
                                           "CURRENT_TIME", "LOCALTIME",         "random(",
                                           "_uuid()",      "uuid_generate_v4()"};
    const struct slice line = slice_trim(cells[0]);
    for (size_t i = 0; i < LENGTH(changing) && slice_starts(line, LITERAL("Output: ")); i++)
        if (memmem(line.data, line.length, changing[i], strlen(changing[i])) != NULL)
            *(bool *)context = false;
    return true;
}

/* EXPLAIN, unlike the query's text, shows what its views and simple functions contain. */
static bool inspect_plan(struct source *source, bool *is_repeatable, struct error *err) {
    const size_t count = source->statement.description.parameter_count;
    const char *params[TEMPLATE_MAX_NAMES] = {0};
    struct arrays arrays = {.count = count};
    struct item entry = {0};
    for (uint64_t offset = 0; count > 0 && entry.parts.length == 0;)
        if (!item_load(&source->items, &offset, &entry, err))
            return false;
    arrays_add(&arrays, entry.parts); /* with no entry, the planner may leave the query out */
    arrays_close(&arrays, params);
    struct pg_query query = {
        .sql = arena_printf(&source->arena, "EXPLAIN (VERBOSE) %s", source->statement.body),
        .params = params,
        .param_count = count,
        .cell_count = 1,
        .on_row = read_plan_line};
    query.context = is_repeatable;
    const bool ok = pg_run(source->session->pg, &query, err);
    arrays_free(&arrays);
    return ok;
}

bool repeatable_judge(struct source *source, struct slice snapshot, bool *is_repeatable,
                      struct error *err) {
    struct buffer now = {0};
    const bool ok = repeatable_note_snapshot(source, &now, err);
    *is_repeatable = !slice_equal(snapshot, buffer_slice(&now));
    buffer_free(&now);
    return ok && (!*is_repeatable || inspect_plan(source, is_repeatable, err));
}
