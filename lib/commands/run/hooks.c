/* Runs a plan's hooks: argument lists, never shell lines, in the plan's directory. */
#include "base/child.h"
#include "base/log.h"
#include "commands/run/rollout.h"

#include <sys/wait.h>

static const double EXIT_POLL = 0.01;

static bool check_hook(const struct plan *plan, const struct setting_list *hook,
                       struct error *err) {
    const char *word = NULL;
    for (size_t i = hook->count; i-- > 0;)
        if (!setting_get(&hook->at[i], &word, err))
            return false;
    if (word == NULL || child_is_runnable(word, plan->directory))
        return true;
    error_set(err, ERROR_PLAN, "the hook %s is not an executable program", in_quotes(word).text);
    error_hint(
        err,
        "a hook is a list of arguments, such as [./shift, --fast]; paths are relative to the plan");
    return failure_at(err, hook->at[0].place);
}

bool hooks_check(const struct plan *plan, struct error *err) {
    return check_hook(plan, &plan->hooks.check, err) &&
           (plan_key_steps(plan) == plan->rollout.count ||
            (check_hook(plan, &plan->hooks.traffic, err) &&
             check_hook(plan, &plan->hooks.abort, err)));
}

/* Sets `*is_its_fault` if it fails because the hook hung or did not exit 0. */
static bool run_hook(struct child *child, const struct plan *plan, const struct setting_list *hook,
                     double percent, struct loop *loop, bool *is_its_fault, struct error *err) {
    const char **arguments = allocate(hook->count + 1, sizeof *arguments);
    for (size_t i = 0; i < hook->count; i++)
        arguments[i] = hook->at[i].text;
    setenv("PREHEAT_TRAFFIC_PERCENT", show("%g", percent).text, 1);
    bool ok = child_start(child, arguments, plan->directory, CHILD_LOGS, err);
    for (const double end = clock_now() + plan->hooks.timeout;
         ok && !child_has_ended(child) && clock_now() < end; child_relay_log(child))
        ok = loop_await(loop, child->log, POLLIN, clock_now() + EXIT_POLL, err) ||
             err->kind == ERROR_OUTAGE;
    *is_its_fault = ok && (child->pid != 0 || child->status != 0);
    if (*is_its_fault && child->pid != 0)
        error_set(err, ERROR_FAILED, "%s did not end within hooks.timeout, %s", child->name,
                  show_duration(plan->hooks.timeout).text);
    else if (*is_its_fault)
        child_failure(child, err);
    child_close(child, 0);
    free(arguments);
    return ok && !*is_its_fault;
}

bool hook_judge_gate(struct session *session, size_t before_step, struct gate_check *check,
                     struct error *err) {
    const struct plan *plan = session->plan;
    if (plan->hooks.check.count == 0 || check->objection != OBJECTION_NONE)
        return true;
    double keys = 0, traffic = 0;
    for (size_t i = 0; i < before_step; i++) {
        keys = fmax(keys, plan->rollout.at[i].keys);
        traffic = fmax(traffic, plan->rollout.at[i].traffic);
    }
    setenv("PREHEAT_STEP",
           before_step < plan->rollout.count ? show("%zu", before_step + 1).text : "final", 1);
    setenv("PREHEAT_KEYS_PERCENT", show("%g", keys).text, 1);
    struct child child = {.name = "hooks.check"};
    bool objects;
    const bool ok =
        run_hook(&child, plan, &plan->hooks.check, traffic, &session->loop, &objects, err);
    unsetenv("PREHEAT_STEP");
    unsetenv("PREHEAT_KEYS_PERCENT");
    if (!objects)
        return ok;
    /* What a hook printed before it hung or crashed is no verdict. */
    const bool has_said_why =
        child.status != 0 && WIFEXITED(child.status) && child.last_line.text[0] != '\0';
    check->verdict = VERDICT_FAIL;
    check->objection = OBJECTION_HOOK;
    check->reason = has_said_why ? child.last_line : show("%s", err->message);
    return recovered(err);
}

bool hook_shift_traffic(struct session *session, double percent, struct error *err) {
    return run_hook(&(struct child){.name = "hooks.traffic"}, session->plan,
                    &session->plan->hooks.traffic, percent, &session->loop, &(bool){0}, err);
}

void hook_abort(struct session *session, double percent) {
    const struct plan *plan = session->plan;
    if (plan->hooks.abort.count == 0) {
        session_warn(session, "traffic may stay at %g%%: the plan has no hooks.abort", percent);
        return;
    }
    SCOPED(loop) loop = {.deadline = NEVER, .closing = true};
    struct error err;
    log_line(LOG_INFO, "running hooks.abort");
    if (!run_hook(&(struct child){.name = "hooks.abort"}, plan, &plan->hooks.abort, percent, &loop,
                  &(bool){0}, &err))
        session_warn(session, "%s, so traffic may stay at %g%%", err.message, percent);
}
