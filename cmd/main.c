/* Turns the arguments into a call of one command, and its result into output and an exit code. */
#include "base/signals.h"
#include "help.h"
#include "outputs.h"

#include <fcntl.h>
#include <locale.h>
#include <malloc.h>
#include <unistd.h>

static bool execute(struct outputs *outputs, const struct command *command, struct plan *plan,
                    struct result *result, struct problems *problems, struct error *err) {
    const struct call *call = outputs->call;
    if (command->operands == MANY_PLANS || call->options.plans.count == 0)
        plan_default(plan);
    else if (!plan_load(plan, call->options.plans.at[0], call_uses_tiers(call), problems))
        return problems_check(problems, err);
    SCOPED(session) session = session_create(plan, &call->options, result, problems);
    check_warnings(&session, plan);
    const bool ok = (!call_uses_tiers(call) || check_options(&session, err)) &&
                    (call->listen == NULL ||
                     listener_open(&outputs->listener, call->listen, &session.loop, err)) &&
                    command->ops->perform(&session, err);
    listener_close(&outputs->listener);
    return ok;
}

static int run(struct outputs *outputs, bool is_valid, struct error *err) {
    const struct call *call = outputs->call;
    const double started = clock_now();
    const struct command *command = is_valid && call->dry_run ? &commands[PREVIEW] : call->command;
    SCOPED(plan) plan = {0};
    SCOPED(result) result = {.version = PREHEAT_VERSION, .started_at = clock_unix()};
    if (is_valid)
        result.own = arena_allocate(&result.arena, 1, command->ops->result_size);
    SCOPED(problems) problems = {0};
    const bool ok = is_valid && execute(outputs, command, &plan, &result, &problems, err);
    signals_check(&(struct error){0}); /* the work is over, so a late signal changes nothing */
    const int exit_code =
        outputs_report(outputs, (struct report){.command = command != NULL ? command->name : NULL,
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
    struct outputs outputs = {.call = &call};

    call.options.after_pass = outputs_report_pass;
    call.options.context = &outputs;
    int exit_code = 0;
    if (argc == 1) {
        help_print(stderr, NULL);
        exit_code = exit_code_for(&err);
    } else if (is_valid && call.help) {
        help_print(stdout, call.command);
    } else if (is_valid && call.version) {
        puts("preheat " PREHEAT_VERSION);
    } else {
        exit_code = run(&outputs, is_valid, &err);
    }
    arena_free(&call.arena);
    return exit_code;
}
