#include "report/report.h"

#include "report/comparison.h"

#include <math.h>

json_t *json_from_bytes(struct slice bytes) {
    json_t *string = json_stringn(bytes.length > 0 ? bytes.data : "", bytes.length);
    if (string != NULL)
        return string;
    struct buffer escaped = {0};
    text_add_printable(&escaped, bytes);
    string = json_string(buffer_text(&escaped));
    buffer_free(&escaped);
    return string;
}

json_t *json_from_text(const char *text) {
    return text != NULL ? json_from_bytes(slice_of(text)) : json_null();
}

json_t *json_from_figure(double figure) {
    return isfinite(figure) ? json_real(round(figure * 1e6) / 1e6) : json_null();
}

json_t *json_from_whole(double figure) {
    return isnan(figure) ? json_null() : json_integer(llround(figure));
}

json_t *json_from_count(uint64_t count) {
    return json_integer((json_int_t)count);
}

json_t *json_from_texts(const char *const *texts, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_from_text(texts[i]));
    return list;
}

static json_t *json_from_notes(const struct notes *notes) {
    return json_from_texts(notes->at, notes->count);
}

static json_t *hint_of(const struct error *error) {
    return json_from_text(error != NULL && error->hint[0] != '\0' ? error->hint : NULL);
}

const char *report_status(const struct report *report) {
    if (report->error == NULL)
        return "ok";
    return report->error->kind == ERROR_BLOCKED       ? "blocked"
           : report->error->kind == ERROR_INTERRUPTED ? "interrupted"
                                                      : "failed";
}

json_t *report_json(const struct report *report) {
    const struct result *result = report->result;
    json_t *root = must(
        json_pack("{si so so ss si so so so}", "schema", 1, "command",
                  json_from_text(report->command), "plan", json_from_text(result->plan), "status",
                  report_status(report), "exit_code", report->exit_code, "error",
                  json_from_text(report->error != NULL ? report->error->message : NULL), "hint",
                  hint_of(report->error), "seconds", json_from_figure(report->seconds)));
    if (result->shard.count > 1)
        json_object_set_new(root, "shard",
                            json_pack("{so so}", "index", json_from_count(result->shard.index),
                                      "count", json_from_count(result->shard.count)));
    if (result->has_evicted_count)
        json_object_set_new(root, "evicted", json_from_whole(result->evicted));
    if (report->view != NULL)
        report->view->add_json(root, result);
    comparisons_add_json(root, result);
    json_t *problems = json_array();
    for (size_t i = 0; i < report->problems->count; i++)
        json_array_append_new(problems, json_pack("{so so}", "message",
                                                  json_from_text(report->problems->at[i].message),
                                                  "hint", hint_of(&report->problems->at[i])));
    json_object_set_new(root, "problems", problems);
    json_object_set_new(root, "findings", json_from_notes(&result->findings));
    json_object_set_new(root, "warnings", json_from_notes(&result->warnings));
    json_object_set_new(root, "not_checked", json_from_notes(&result->not_checked));
    return root;
}
