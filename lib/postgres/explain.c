#include "postgres/explain.h"

static void add_facts(struct explanation *found, const char *field, json_t *value) {
    if (json_is_string(value))
        APPEND(found->facts, found->fact_count, found->capacity,
               (struct plan_fact){field, json_string_value(value)});
    for (size_t i = 0; i < json_array_size(value); i++)
        add_facts(found, field, json_array_get(value, i));
    for (void *at = json_object_iter(value); at != NULL; at = json_object_iter_next(value, at))
        add_facts(found, json_object_iter_key(at), json_object_iter_value(at));
}

bool pg_explain(struct postgres *pg, struct pg_query *query, struct explanation *found,
                struct error *err) {
    SCOPED(buffer) sql = {0};
    buffer_printf(&sql, "EXPLAIN (VERBOSE, FORMAT JSON) %s", query->sql);
    *query = (struct pg_query){.sql = buffer_text(&sql),
                               .params = query->params,
                               .param_count = query->param_count,
                               .cell_count = 1,
                               .avoids_jit = true,
                               .switched_off = query->switched_off,
                               .into = &found->text};
    if (!pg_run(pg, query, err))
        return false;
    /* The guess of a join's rows may not fit an integer. */
    json_auto_t *whole = json_loads(buffer_text(&found->text), JSON_DECODE_INT_AS_REAL, NULL);
    found->top = json_incref(json_object_get(json_array_get(whole, 0), "Plan"));
    found->cost = json_real_value(json_object_get(found->top, "Total Cost"));
    found->rows = json_real_value(json_object_get(found->top, "Plan Rows"));
    add_facts(found, "", found->top);
    return found->top != NULL ||
           failure(err, ERROR_FAILED, "the query's EXPLAIN is not readable JSON");
}

bool explanation_has(const struct explanation *found, const char *field, const char *text) {
    FOR_EACH (fact, found->facts, found->fact_count)
        if (strcmp(fact->field, field) == 0 && (text == NULL || strcmp(fact->text, text) == 0))
            return true;
    return false;
}

void explanation_free(struct explanation *found) {
    buffer_free(&found->text);
    json_decref(found->top);
    free(found->facts);
}

const char *step_text(const json_t *step, const char *field) {
    const char *text = json_string_value(json_object_get(step, field));
    return text != NULL ? text : "";
}
