#include "commands/run.h"

#include "gate/hooks.h"

bool command_run(struct session *session, struct error *err) {
    const struct options *options = session->options;
    const struct plan *plan = session->plan;
    if (plan_key_steps(plan) < plan->rollout.count &&
        (options->shard.count > 1 || options->tiers.count > 0))
        return failure(err, ERROR_PLAN,
                       "%s warms only part of the plan, so it cannot be used with traffic steps",
                       options->tiers.count > 0 ? "--tier" : "--shard");
    const struct rollout_rule rule = {plan->rollout.at,
                                      plan->rollout.count,
                                      plan_key_steps(plan),
                                      plan->gate,
                                      .scope = options->resume ? WRITE_RESUME : WRITE_ALL,
                                      .runs_check_hook = true};
    const bool ok = hooks_check(plan, err) && session_open_redis(session, REDIS_WRITES, err) &&
                    session_open_postgres(session, err) &&
                    rollout_perform(session, &rule, session->result->own, err);
    session_settle(session);
    return ok;
}
