#include "output.h"

#include "base/files.h"

#include <errno.h>

static void log_failure(const struct report *report) {
    const struct problems *problems = report->problems;
    for (size_t i = 0; i < problems->count; i++)
        log_error(&problems->at[i]);
    if (problems->count == PROBLEMS_KEPT)
        log_line(LOG_ERROR, "only the first %d problems are shown", PROBLEMS_KEPT);
    if (problems->count == 0 || strcmp(problems->at[0].message, report->error->message) != 0)
        log_error(report->error);
}

static void print_result(const struct call *call, const struct report *report) {
    if (call->json) {
        json_t *json = report_json(report);
        json_dumpf(json, stdout, JSON_REAL_PRECISION(15));
        putchar('\n');
        json_decref(json);
    } else if (report->view != NULL && (!call->quiet || report->view->prints_data)) {
        report->view->print(stdout, report);
    }
}

static void add_outcome_line(struct buffer *out, const struct report *report, const json_t *json) {
    const json_t *written = json_object_get(json_object_get(json, "totals"), "written");
    buffer_printf(out, "%s (exit %d) after %s", report_status(report), report->exit_code,
                  show_duration(report->seconds).text);
    buffer_add(out, slice_of(unproved_note(report)));
    if (written != NULL)
        buffer_printf(out, ", %s written",
                      show_counted((uint64_t)json_integer_value(written), "key").text);
    if (report->error != NULL) {
        buffer_add(out, LITERAL(": "));
        text_add_printable(out, slice_of(report->error->message));
    }
    buffer_add_char(out, '\n');
}

bool output_files(const struct call *call, const struct report *report, struct error *err) {
    if (call->junit == NULL && call->metrics == NULL && call->termination_log == NULL)
        return true;
    json_t *json = report_json(report);
    struct buffer junit = {0}, metrics = {0}, line = {0};
    junit_render(&junit, json);
    metrics_render(&metrics, json, clock_unix());
    add_outcome_line(&line, report, json);
    bool ok = call->junit == NULL || file_replace(call->junit, buffer_slice(&junit), err);
    ok &= call->metrics == NULL || file_replace(call->metrics, buffer_slice(&metrics), err);
    ok &= call->termination_log == NULL ||
          file_overwrite(call->termination_log, buffer_slice(&line), err);
    buffer_free(&junit);
    buffer_free(&metrics);
    buffer_free(&line);
    json_decref(json);
    return ok;
}

int output_report(const struct call *call, struct report report) {
    struct error unwritten;
    report.exit_code = exit_code_for(report.error);
    if (!output_files(call, &report, &unwritten)) {
        if (report.error != NULL) {
            log_error(&unwritten);
        } else {
            report.error = &unwritten;
            report.exit_code = exit_code_for(&unwritten);
            output_files(call, &report, &(struct error){0}); /* the others must not say ok */
        }
    }
    print_result(call, &report);
    if (fflush(stdout) != 0 && errno != EPIPE) {
        log_line(LOG_ERROR, "cannot write the result: %s", strerror(errno));
        report.exit_code = MAX(report.exit_code, 1);
    }
    if (report.error != NULL)
        log_failure(&report);
    return report.exit_code;
}
