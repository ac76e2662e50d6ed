#include "write/repeatable.h"

bool repeatable_note_snapshot(struct source *source, struct buffer *snapshot, struct error *err) {
    return pg_fetch(source->session->pg, "SELECT pg_catalog.pg_current_snapshot()", NULL, 1,
                    snapshot, err);
}

static bool is_changing(const char *expression) {
    static const char *const calls[] = {
        "now()",   "_timestamp()", "timeofday()",     "CURRENT_TIME", "LOCALTIME",
        "random(", "_uuid()",      "uuid_generate_v", "uuidv4(",      "uuidv7("};
    for (size_t i = 0; i < LENGTH(calls); i++)
        if (strstr(expression, calls[i]) != NULL)
            return true;
    return false;
}

/* An expression that uses a column, a subquery or a parameter means nothing by itself. */
static bool stands_alone(struct source *source, const char *expression, bool *is_alone,
                         struct error *err) {
    struct pg_description description = {.arena = &source->arena};
    struct pg_query query = {.mode = PG_DESCRIBE,
                             .sql = arena_printf(&source->arena, "SELECT %s", expression),
                             .description = &description};
    struct error fault;
    const bool is_valid = pg_run(source->session->pg, &query, &fault);
    *is_alone = is_valid && description.parameter_count == 0 && strstr(expression, "(*)") == NULL;
    return is_valid || fault.kind == ERROR_PLAN || failure_from(err, &fault);
}

/* EXPLAIN, unlike the query's text, shows what its views and simple functions contain. */
static bool explain(struct source *source, struct explanation *plan, struct error *err) {
    const size_t count = source->statement.description.parameter_count;
    const char *params[TEMPLATE_MAX_NAMES] = {0};
    SCOPED(arrays) arrays = {.count = count};
    struct item entry = {0};
    for (uint64_t offset = 0;
         count > 0 && entry.parts.length == 0 && offset < spool_size(&source->items);)
        if (!item_load(&source->items, &offset, &entry, err))
            return false;
    if (entry.parts.length > 0) /* with no entry, the planner may leave the query out */
        arrays_add(&arrays, entry.parts);
    arrays_close(&arrays, params);
    struct pg_query query = {.sql = source->statement.body, .params = params, .param_count = count};
    struct error fault;
    /* A fault of the query is left to its own read, which names the tier. */
    return pg_explain(source->session->pg, &query, plan, &fault) || pg_has_refused(&fault) ||
           failure_from(err, &fault);
}

/* A node with no outputs of its own, as that of a UNION ALL, hands on those of its children. */
static bool is_left_out(struct source *source, const json_t *node, size_t column, bool *is_out,
                        struct error *err) {
    const char *expression =
        json_string_value(json_array_get(json_object_get(node, "Output"), column));
    *is_out = expression != NULL ? is_changing(expression) : step_below(node, 0) != NULL;
    if (expression != NULL)
        return !*is_out || stands_alone(source, expression, is_out, err);
    for (size_t i = 0; *is_out && step_below(node, i) != NULL; i++)
        if (!is_left_out(source, step_below(node, i), column, is_out, err))
            return false;
    return true;
}

bool repeatable_inspect(struct source *source, bool *has_calls, struct error *err) {
    SCOPED(explanation) plan = {0};
    bool ok = explain(source, &plan, err);
    const struct columns *columns = &source->statement.description.columns;
    bool *cells = arena_allocate(&source->arena, columns->count, sizeof *cells);
    /* Only outputs count: now() in a condition chooses rows, and does not change a value. */
    *has_calls = false;
    FOR_EACH (fact, plan.facts, plan.fact_count)
        *has_calls |= strcmp(fact->field, "Output") == 0 && is_changing(fact->text);
    for (size_t i = 0; ok && *has_calls && i < columns->count; i++) {
        cells[i] = names_have(&source->tier->write.may_differ, columns->at[i].name);
        ok = cells[i] || is_left_out(source, plan.top, i, &cells[i], err);
        if (cells[i])
            source->changing_cells = cells;
    }
    return ok;
}

bool repeatable_inspect_all(const struct sources *sources, struct error *err) {
    FOR_EACH (source, sources->at, sources->count)
        if (source->tier->can.has_rows && !repeatable_inspect(source, &(bool){false}, err))
            return false;
    return true;
}
