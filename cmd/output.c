#include "output.h"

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

int output_report(const struct call *call, struct report report) {
    report.exit_code = exit_code_for(report.error);
    print_result(call, &report);
    if (fflush(stdout) != 0 && errno != EPIPE) {
        log_line(LOG_ERROR, "cannot write the result: %s", strerror(errno));
        report.exit_code = MAX(report.exit_code, 1);
    }
    if (report.error != NULL)
        log_failure(&report);
    return report.exit_code;
}
