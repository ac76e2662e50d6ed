/* Renders a JSON report as JUnit XML. */
#include "report/report.h"

struct suite {
    const json_t *report;
    struct buffer cases;
    size_t count, failures, skipped;
};

/* `failure` is NULL for a case that passed or was not reached. */
static void add_case(struct suite *suite, const char *kind, const char *name, const char *failure,
                     bool is_skipped, const json_t *figures) {
    suite->count++;
    suite->failures += failure != NULL;
    suite->skipped += failure == NULL && is_skipped;
    char *text = json_dumps(figures, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    json_auto_t *fields =
        JSON_OBJECT(PAIR("kind", kind), PAIR("name", name), PAIR("failure", failure),
                    PAIR("skipped", is_skipped), PAIR("figures", text));
    free(text);
    markup_add(&suite->cases, suite->report,
               "    <testcase classname=\"preheat.[{plan}|{command}]\"");
    markup_add(&suite->cases, fields,
               " name=\"{kind}[{name}]\">[<failure message=\"{failure}\"/>|"
               "{skipped?}<skipped message=\"the command stopped first\"/>]"
               "<system-out>[{figures}]</system-out></testcase>\n");
}

static void add_parts(struct suite *suite, const char *list_name, const char *kind,
                      const char *name_field) {
    const json_t *list = json_at(suite->report, list_name);
    const char *error = json_text_at(suite->report, "error");
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_auto_t *part = must(json_deep_copy(json_array_get(list, i)));
        json_object_del(part, "samples"); /* data is for stdout only */
        json_object_del(json_at(part, "compare"), "values");
        const bool is_unfinished =
            json_is_null(json_at(part, "planned")) || json_figure_at(part, "pending") > 0;
        add_case(suite, kind, json_text_at(part, name_field),
                 json_is_true(json_at(part, "failed")) ? error : NULL,
                 error != NULL && is_unfinished, part);
    }
}

static void add_gate(struct suite *suite, const char *name, const json_t *gate) {
    if (gate != NULL)
        add_case(suite, "gate ", name, json_text_at(gate, "reason"), json_is_null(gate), gate);
}

void junit_render(struct buffer *out, const json_t *report) {
    struct suite suite = {.report = report};
    add_parts(&suite, "plans", "plan ", "file");
    add_parts(&suite, "tiers", "tier ", "name");
    add_parts(&suite, "blooms", "filter ", "key");
    add_parts(&suite, "scenarios", "scenario ", "name");
    if (json_at(report, "other_patterns") != NULL) /* only audit's list is short */
        add_parts(&suite, "patterns", "pattern ", "pattern");
    const json_t *steps = json_at(report, "steps");
    for (size_t i = 0; i < json_array_size(steps); i++)
        add_gate(&suite, show("before step %zu", i + 1).text,
                 json_at(json_array_get(steps, i), "gate"));
    add_gate(&suite, "at the end", json_at(report, "final_gate"));
    const json_t *problems = json_at(report, "problems");
    add_case(&suite, "preheat ", json_text_at(report, "command"), json_text_at(report, "error"),
             false, json_array_size(problems) > 0 ? problems : json_at(report, "findings"));

    markup_add(out, report,
               "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
               "  <testsuite name=\"preheat [{plan}|{command}]\"");
    buffer_printf(out,
                  " tests=\"%zu\" failures=\"%zu\" errors=\"0\" skipped=\"%zu\" time=\"%.3f\">\n"
                  "%s  </testsuite>\n</testsuites>\n",
                  suite.count, suite.failures, suite.skipped, json_figure_at(report, "seconds"),
                  buffer_text(&suite.cases));
    buffer_free(&suite.cases);
}
