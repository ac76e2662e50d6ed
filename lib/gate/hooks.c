#include "gate/hooks.h"

#include "base/child.h"
#include "base/log.h"

static const double EXIT_POLL = 0.01;

static bool check_hook(const struct plan *plan, const struct settings *hook, struct error *err) {
    const char *word = NULL;
    for (size_t i = hook->count; i-- > 0;)
        if (!setting_get(&hook->at[i], &word, err))
            return false;
    if (word == NULL || child_is_runnable(word, plan->directory))
        return true;
    error_set(err, ERROR_PLAN, "the hook %s is not an executable program",
              show_quoted(slice_of(word)).text);
    error_hint(
        err,
        "a hook is a list of arguments, such as [./shift, --fast]; paths are relative to the plan");
    return failure_at(err, hook->at[0].place);
}

bool hooks_check(const struct plan *plan, struct error *err) {
    return plan_key_steps(plan) == plan->rollout.count ||
           (check_hook(plan, &plan->hooks.traffic, err) &&
            check_hook(plan, &plan->hooks.abort, err));
}

static bool await_exit(struct child *child, struct loop *loop, double timeout, struct error *err) {
    const double give_up_at = clock_now() + timeout;
    while (!child_has_ended(child)) {
        const bool woke = loop_await(loop, child->log, POLLIN, clock_now() + EXIT_POLL, err);
        child_relay_log(child);
        if (!woke && err->kind != ERROR_OUTAGE)
            return false;
        if (clock_now() >= give_up_at)
            return failure(err, ERROR_FAILED, "%s did not end within hooks.timeout, %s",
                           child->name, show_duration(timeout).text);
    }
    return child->status == 0 || child_failure(child, err);
}

static bool run_hook(const char *name, const struct plan *plan, const struct settings *hook,
                     double percent, struct loop *loop, struct error *err) {
    struct child child = {.name = name};
    const char **arguments = allocate(hook->count + 1, sizeof *arguments);
    for (size_t i = 0; i < hook->count; i++)
        arguments[i] = hook->at[i].text;
    setenv("PREHEAT_TRAFFIC_PERCENT", show("%g", percent).text, 1);
    const bool ok = child_start(&child, arguments, plan->directory, CHILD_LOGS, err) &&
                    await_exit(&child, loop, plan->hooks.timeout, err);
    child_close(&child, 0);
    free(arguments);
    return ok;
}

bool hook_shift_traffic(struct session *session, double percent, struct error *err) {
    return run_hook("hooks.traffic", session->plan, &session->plan->hooks.traffic, percent,
                    &session->loop, err);
}

void hook_abort(struct session *session, double percent) {
    const struct plan *plan = session->plan;
    if (plan->hooks.abort.count == 0) {
        session_warn(session, "traffic may stay at %g%%: the plan has no hooks.abort", percent);
        return;
    }
    struct loop loop = {.deadline = NEVER, .closing = true};
    struct error err;
    log_line(LOG_INFO, "running hooks.abort");
    if (!run_hook("hooks.abort", plan, &plan->hooks.abort, percent, &loop, &err))
        session_warn(session, "%s, so traffic may stay at %g%%", err.message, percent);
    loop_free(&loop);
}
