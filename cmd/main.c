/* Turns the arguments into a call of one command, and its result into output and an exit code. */
#include "base/files.h"
#include "base/signals.h"
#include "options.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <malloc.h>
#include <unistd.h>

/* A file that cannot be written is refused before the work, and then left alone. */
static bool check_files(struct call *call, struct error *err) {
    bool ok = true;
    for (enum output_file file = 0; file < OUTPUT_FILES; file++) {
        if (call->files[file] != NULL &&
            !file_check_writable(call->files[file], file == OUTPUT_OUTCOME, err)) {
            call->files[file] = NULL;
            ok = false;
        }
    }
    return ok;
}

static bool write_files(const struct call *call, const json_t *report, struct error *err) {
    static void (*const renderers[])(struct buffer *, const json_t *) = {
        junit_render, metrics_render, html_render, outcome_render};
    bool ok = true;
    for (enum output_file file = 0; file < OUTPUT_FILES; file++) {
        if (call->files[file] == NULL)
            continue;
        SCOPED(buffer) text = {0};
        renderers[file](&text, report);
        if (file == OUTPUT_OUTCOME)
            buffer_add_char(&text, '\n');
        ok &= (file == OUTPUT_OUTCOME ? file_overwrite : file_replace)(call->files[file],
                                                                       buffer_slice(&text), err);
    }
    return ok;
}

/* The JSON report, from which all but the text is rendered; or NULL if nothing asks for it. */
static json_t *json_if_needed(const struct call *call, const struct report *report) {
    bool is_needed =
        call->json || call->log_format == LOG_JSON || call->push != NULL || call->listen != NULL;
    for (enum output_file file = 0; file < OUTPUT_FILES; file++)
        is_needed |= call->files[file] != NULL;
    return is_needed ? report_json(report) : NULL;
}

/* A Pushgateway that is away says nothing about the cache, so it fails no job. */
static void push_metrics(const char *url, const json_t *report, struct shard shard) {
    SCOPED(buffer) metrics = {0};
    struct error fault;
    metrics_render(&metrics, report);
    const struct push push = {url, json_text_at(report, "command"), json_text_at(report, "plan"),
                              shard, buffer_slice(&metrics)};
    if (!push_send(&push, &fault))
        log_line(LOG_WARNING, "%s", fault.message);
}

static void report_pass(void *context, const struct result *result, const struct error *err,
                        double seconds) {
    struct call *call = context;
    json_auto_t *json = json_if_needed(
        call, &(struct report){call->command->name, &call->command->ops->view, result,
                               &(struct problems){0}, err, exit_code_for(err), seconds});
    struct error unwritten;
    if (!write_files(call, json, &unwritten))
        log_error(&unwritten);
    if (call->listen != NULL) {
        call->listener.is_ready = err == NULL && !json_is_false(json_at(json, "stream.ready"));
        call->listener.metrics.length = 0;
        metrics_render(&call->listener.metrics, json);
    }
    if (call->push != NULL)
        push_metrics(call->push, json, result->shard);
}

static void log_failure(const struct problems *problems, const struct error *error) {
    FOR_EACH (problem, problems->at, problems->count)
        log_error(problem);
    if (problems->count == PROBLEMS_KEPT)
        log_line(LOG_ERROR, "only the first %d problems are shown", PROBLEMS_KEPT);
    if (problems->count == 0 || strcmp(problems->at[0].message, error->message) != 0)
        log_error(error);
}

/* Gives the report in every form that the call asks for, and returns the exit code. */
static int report_end(const struct call *call, struct report report) {
    json_auto_t *json = json_if_needed(call, &report);
    struct error unwritten;
    if (!write_files(call, json, &unwritten)) {
        if (report.error == NULL) { /* the other forms must not say ok */
            report.error = &unwritten;
            report.exit_code = exit_code_for(&unwritten);
            return report_end(call, report);
        }
        if (strcmp(unwritten.message, report.error->message) != 0)
            log_error(&unwritten);
    }
    if (call->push != NULL && report.view != NULL)
        push_metrics(call->push, json, report.result->shard);
    if (call->json) {
        json_dumpf(json, stdout, JSON_REAL_PRECISION(15));
        putchar('\n');
    } else if (report.view != NULL && (!call->quiet || report.result->is_data)) {
        report.view->print(stdout, &report);
    }
    if (fflush(stdout) != 0 && errno != EPIPE) {
        log_line(LOG_ERROR, "cannot write the result: %s", strerror(errno));
        report.exit_code = MAX(report.exit_code, 1);
        json_object_set_new(json, "exit_code", json_integer(report.exit_code));
    }
    if (report.error != NULL)
        log_failure(report.problems, report.error);
    if (call->log_format == LOG_JSON) {
        SCOPED(buffer) line = {0};
        outcome_render(&line, json);
        log_outcome(buffer_text(&line), json_text_at(json, "status"), report.exit_code);
    }
    return report.exit_code;
}

static bool execute(struct call *call, const struct command *command, struct plan *plan,
                    struct result *result, struct problems *problems, struct error *err) {

    if (command->operands == MANY_PLANS || call->options.plans.count == 0)
        plan_default(plan);
    else if (!plan_load(plan, call->options.plans.at[0], call_uses_tiers(call), problems))
        return problems_check(problems, err);
    SCOPED(session) session = session_create(plan, &call->options, result, problems);
    check_warnings(&session, plan);
    const bool ok = (!call_uses_tiers(call) || check_options(&session, err)) &&
                    check_files(call, err) &&
                    (call->listen == NULL ||
                     listener_open(&call->listener, call->listen, &session.loop, err)) &&
                    command->ops->perform(&session, err);
    listener_close(&call->listener);
    return ok;
}

static int run(struct call *call, bool is_valid, struct error *err) {
    const double started = clock_now();
    const struct command *command = is_valid && call->dry_run ? &commands[PREVIEW] : call->command;
    SCOPED(plan) plan = {0};
    SCOPED(result) result = {.version = PREHEAT_VERSION, .started_at = clock_unix()};
    if (is_valid)
        result.own = arena_allocate(&result.arena, 1, command->ops->result_size);
    SCOPED(problems) problems = {0};
    const struct error *error =
        is_valid && execute(call, command, &plan, &result, &problems, err) ? NULL : err;
    signals_check(&(struct error){0}); /* the work is over, so a late signal changes nothing */
    const int exit_code =
        report_end(call, (struct report){command != NULL ? command->name : NULL,
                                         is_valid ? &command->ops->view : NULL, &result, &problems,
                                         error, exit_code_for(error), clock_now() - started});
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
    struct call *call = &(struct call){0};
    struct error err = {0};
    const bool is_valid = call_parse(call, argc, argv, &err);

    log_configure(call->quiet     ? LOG_NOTICE
                  : call->verbose ? LOG_DEBUG
                                  : LOG_INFO,
                  call->log_format);
    call->options.reports_json = call->json;
    call->options.after_pass = report_pass;
    call->options.context = call;
    int exit_code = 0;
    if (argc == 1) {
        help_print(stderr, NULL);
        exit_code = exit_code_for(&err);
    } else if (is_valid && call->help) {
        help_print(stdout, call->command);
    } else if (is_valid && call->version) {
        puts("preheat " PREHEAT_VERSION);
    } else {
        exit_code = run(call, is_valid, &err);
    }
    arena_free(&call->arena);
    return exit_code;
}
