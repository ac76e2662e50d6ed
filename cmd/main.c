/* Turns the arguments into a call of one command, and its result into output and an exit code. */
#include "base/files.h"
#include "base/signals.h"
#include "help.h"
#include "options.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <malloc.h>
#include <unistd.h>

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
    buffer_add_char(out, '\n');
}

/* Only the forms that go to files. */
static bool output_files(const struct call *call, const struct report *report, struct error *err) {
    if (call->junit == NULL && call->metrics == NULL && call->termination_log == NULL)
        return true;
    json_t *json = report_json(report);
    SCOPED(buffer) junit = {0}, metrics = {0}, line = {0};
    junit_render(&junit, json);
    metrics_render(&metrics, json, clock_unix());
    add_outcome_line(&line, report, json);
    bool ok = call->junit == NULL || file_replace(call->junit, buffer_slice(&junit), err);
    ok &= call->metrics == NULL || file_replace(call->metrics, buffer_slice(&metrics), err);
    ok &= call->termination_log == NULL ||
          file_overwrite(call->termination_log, buffer_slice(&line), err);
    json_decref(json);
    return ok;
}

/* Reports the outcome in every form that the call asks for, and returns the exit code. If a form
 * cannot be written, a success becomes a failure. */
static int output_report(const struct call *call, struct report report) {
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

static bool execute(const struct call *call, const struct command *command, struct plan *plan,
                    struct result *result, struct problems *problems, struct error *err) {
    if (command->operands == MANY_PLANS || call->options.plans.count == 0)
        plan_default(plan);
    else if (!plan_load(plan, call->options.plans.at[0], call_uses_tiers(call), problems))
        return problems_check(problems, err);
    SCOPED(session) session = session_create(plan, &call->options, result, problems);
    check_warnings(&session, plan);
    return (!call_uses_tiers(call) || check_options(&session, err)) &&
           command->ops->perform(&session, err);
}

/* Rewrites the report files after each pass, so that refresh --every can be monitored. */
static void report_pass(const void *context, const struct result *result, const struct error *err,
                        double seconds) {
    const struct call *call = context;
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
}

static int run(const struct call *call, bool is_valid, struct error *err) {
    const double started = clock_now();
    const struct command *command = is_valid && call->dry_run ? &commands[PREVIEW] : call->command;
    SCOPED(plan) plan = {0};
    SCOPED(result) result = {0};
    if (is_valid)
        result.own = arena_allocate(&result.arena, 1, command->ops->result_size);
    SCOPED(problems) problems = {0};
    const bool ok = is_valid && execute(call, command, &plan, &result, &problems, err);
    signals_check(&(struct error){0}); /* the work is over, so a late signal changes nothing */
    const int exit_code =
        output_report(call, (struct report){.command = command != NULL ? command->name : NULL,
                                            .view = is_valid ? &command->ops->view : NULL,
                                            .result = &result,
                                            .problems = &problems,
                                            .error = ok ? NULL : err,
                                            .seconds = clock_now() - started});
    if (is_valid && command->ops->free_result != NULL)
        command->ops->free_result(result.own);
    return exit_code;
}

/* A socket would otherwise get the number of a closed stream, and with it our output. */
static bool open_closed_streams(void) {
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) != stream)
            return false;
    return true;
}

int main(int argc, char **argv) {
    if (!open_closed_streams()) {
        perror("preheat: cannot open /dev/null in place of a closed standard stream");
        return EXIT_FAILURE;
    }
    signals_install();
    setlocale(LC_CTYPE, "C.UTF-8");
    /* Unless it is set, glibc raises this threshold, and then large buffers leave holes in the heap
     * as they grow. */
    mallopt(M_MMAP_THRESHOLD, 128 * 1024);
    struct call call;
    struct error err = {0};
    const bool is_valid = call_parse(&call, argc, argv, &err);
    log_configure(call.quiet ? LOG_NOTICE : call.verbose ? LOG_DEBUG : LOG_INFO, call.log_format);
    call.options.reports_json = call.json;
    call.options.after_pass = report_pass;
    call.options.context = &call;
    int exit_code = 0;
    if (argc == 1) {
        help_print(stderr, NULL);
        exit_code = exit_code_for(&err);
    } else if (is_valid && call.help) {
        help_print(stdout, call.command);
    } else if (is_valid && call.version) {
        puts("preheat " PREHEAT_VERSION);
    } else {
        exit_code = run(&call, is_valid, &err);
    }
    arena_free(&call.arena);
    return exit_code;
}
