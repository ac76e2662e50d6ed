/* Renders a JSON report as JUnit XML. */
#include "report/report.h"

struct suite {
    const json_t *report;
    struct buffer cases;
    size_t count, failures, skipped;
};

static const char *text_of(const json_t *object, const char *name) {
    return json_string_value(json_object_get(object, name));
}

static void add_attribute(struct buffer *out, const char *name, const char *prefix,
                          const char *value) {
    buffer_printf(out, " %s=\"%s", name, prefix);
    markup_add_text(out, value);
    buffer_add_char(out, '"');
}

static const char *suite_name(const json_t *report) {
    const char *plan = text_of(report, "plan");
    return plan != NULL ? plan : text_of(report, "command");
}

/* `failure` is NULL for a case that passed or was not reached. */
static void add_case(struct suite *suite, const char *kind, const char *name, const char *failure,
                     bool is_skipped, const json_t *figures) {
    struct buffer *out = &suite->cases;
    suite->count++;
    buffer_add(out, LITERAL("    <testcase"));
    add_attribute(out, "classname", "preheat.", suite_name(suite->report));
    add_attribute(out, "name", kind, name);
    buffer_add(out, LITERAL(">"));
    if (failure != NULL) {
        suite->failures++;
        buffer_add(out, LITERAL("<failure"));
        add_attribute(out, "message", "", failure);
        buffer_add(out, LITERAL("/>"));
    } else if (is_skipped) {
        suite->skipped++;
        buffer_add(out, LITERAL("<skipped message=\"the command stopped first\"/>"));
    }
    char *text = json_dumps(figures, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    buffer_add(out, LITERAL("<system-out>"));
    markup_add_text(out, text);
    buffer_add(out, LITERAL("</system-out></testcase>\n"));
    free(text);
}

/* A tier's figures without the data in them, which is for stdout only. The caller owns the copy. */
static json_t *without_data(const json_t *part) {
    json_t *copy = must(json_deep_copy(part));
    json_object_del(copy, "samples");
    json_object_del(json_object_get(copy, "compare"), "values");
    return copy;
}

static void add_parts(struct suite *suite, const char *list_name, const char *kind,
                      const char *name_field) {
    const json_t *list = json_object_get(suite->report, list_name);
    const char *error = text_of(suite->report, "error");
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *part = without_data(json_array_get(list, i));
        const bool is_unfinished = json_is_null(json_object_get(part, "planned")) ||
                                   json_integer_value(json_object_get(part, "pending")) > 0;
        add_case(suite, kind, text_of(part, name_field),
                 json_is_true(json_object_get(part, "failed")) ? error : NULL,
                 error != NULL && is_unfinished, part);
        json_decref(part);
    }
}

static void add_gate(struct suite *suite, const char *name, const json_t *gate) {
    if (gate != NULL)
        add_case(suite, "gate ", name, text_of(gate, "reason"), json_is_null(gate), gate);
}

void junit_render(struct buffer *out, const json_t *report) {
    struct suite suite = {.report = report};
    add_parts(&suite, "plans", "plan ", "file");
    add_parts(&suite, "tiers", "tier ", "name");
    add_parts(&suite, "blooms", "filter ", "key");
    add_parts(&suite, "scenarios", "scenario ", "name");
    if (json_object_get(report, "other_patterns") != NULL) /* only audit's list is short */
        add_parts(&suite, "patterns", "pattern ", "pattern");
    const json_t *steps = json_object_get(report, "steps");
    for (size_t i = 0; i < json_array_size(steps); i++)
        add_gate(&suite, show("before step %zu", i + 1).text,
                 json_object_get(json_array_get(steps, i), "gate"));
    add_gate(&suite, "at the end", json_object_get(report, "final_gate"));
    const json_t *problems = json_object_get(report, "problems");
    add_case(&suite, "preheat ", text_of(report, "command"), text_of(report, "error"), false,
             json_array_size(problems) > 0 ? problems : json_object_get(report, "findings"));

    buffer_add(out,
               LITERAL("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite"));
    add_attribute(out, "name", "preheat ", suite_name(report));
    buffer_printf(out,
                  " tests=\"%zu\" failures=\"%zu\" errors=\"0\" skipped=\"%zu\" time=\"%.3f\">\n",
                  suite.count, suite.failures, suite.skipped,
                  json_number_value(json_object_get(report, "seconds")));
    buffer_add(out, buffer_slice(&suite.cases));
    buffer_add(out, LITERAL("  </testsuite>\n</testsuites>\n"));
    buffer_free(&suite.cases);
}
