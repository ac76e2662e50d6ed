#include "outputs.h"

#include "base/files.h"
#include "http/push.h"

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
    } else if (report->view != NULL &&
               (!call->quiet || report->view->prints_data || call->options.setup)) {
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
}

static bool output_files(const struct call *call, const struct report *report, struct error *err) {
    if (call->junit == NULL && call->metrics == NULL && call->html == NULL &&
        call->termination_log == NULL)
        return true;
    json_auto_t *json = report_json(report);
    SCOPED(buffer) junit = {0}, metrics = {0}, html = {0}, line = {0};
    junit_render(&junit, json);
    metrics_render(&metrics, json, clock_unix());
    if (call->html != NULL)
        html_render(&html, json);
    add_outcome_line(&line, report, json);
    buffer_add_char(&line, '\n');
    bool ok = call->junit == NULL || file_replace(call->junit, buffer_slice(&junit), err);
    ok &= call->metrics == NULL || file_replace(call->metrics, buffer_slice(&metrics), err);
    ok &= call->html == NULL || file_replace(call->html, buffer_slice(&html), err);
    ok &= call->termination_log == NULL ||
          file_overwrite(call->termination_log, buffer_slice(&line), err);
    return ok;
}

/* A Pushgateway that is away says nothing about the cache, so it fails no job. */
static void push_metrics(const struct call *call, const struct report *report) {
    if (call->push == NULL || report->view == NULL)
        return;
    json_auto_t *json = report_json(report);
    SCOPED(buffer) metrics = {0};
    struct error fault;
    metrics_render(&metrics, json, clock_unix());
    const struct push push = {call->push, report->command,
                              json_string_value(json_object_get(json, "plan")),
                              report->result->shard, buffer_slice(&metrics)};
    if (!push_send(&push, &fault))
        log_line(LOG_WARNING, "%s", fault.message);
}

static void update_listener(struct listener *listener, const struct report *report) {
    json_auto_t *json = report_json(report);
    const json_t *is_ready = json_object_get(json_object_get(json, "stream"), "ready");
    listener->is_ready = report->error == NULL && !json_is_false(is_ready);
    listener->metrics.length = 0;
    metrics_render(&listener->metrics, json, clock_unix());
}

void outputs_report_pass(void *context, const struct result *result, const struct error *err,
                         double seconds) {
    struct outputs *outputs = context;
    const struct call *call = outputs->call;
    const struct report report = {call->command->name,
                                  &call->command->ops->view,
                                  result,
                                  &(struct problems){0},
                                  err,
                                  exit_code_for(err),
                                  seconds};
    struct error unwritten;
    if (!output_files(call, &report, &unwritten))
        log_error(&unwritten);
    if (call->listen != NULL)
        update_listener(&outputs->listener, &report);
    push_metrics(call, &report);
}

static void log_last_line(const struct report *report) {
    json_auto_t *json = report_json(report);
    SCOPED(buffer) line = {0};
    add_outcome_line(&line, report, json);
    log_outcome(buffer_text(&line), report_status(report), report->exit_code);
}

int outputs_report(struct outputs *outputs, struct report report) {
    const struct call *call = outputs->call;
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
    push_metrics(call, &report);
    print_result(call, &report);
    if (fflush(stdout) != 0 && errno != EPIPE) {
        log_line(LOG_ERROR, "cannot write the result: %s", strerror(errno));
        report.exit_code = MAX(report.exit_code, 1);
    }
    if (report.error != NULL)
        log_failure(&report);
    if (call->log_format == LOG_JSON)
        log_last_line(&report);
    return report.exit_code;
}
