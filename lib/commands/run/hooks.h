/* Runs a plan's hooks: argument lists, never shell lines, in the plan's directory. */
#pragma once

#include "gate/verdict.h"
#include "session/session.h"

/* Fails with ERROR_PLAN if the rollout would meet a hook that cannot be run. */
bool hooks_check(const struct plan *plan, struct error *err);
/* Lets hooks.check object to a gate that has passed so far. `before_step` counts from 0. */
bool hook_judge_gate(struct session *session, size_t before_step, struct gate_check *check,
                     struct error *err);
/* Fails with ERROR_FAILED unless the hook exits 0 in time. */
bool hook_shift_traffic(struct session *session, double percent, struct error *err);
/* Runs even after a signal or the deadline, since it is what takes the traffic away again.
 * Its failure is a warning: the run has failed already. */
void hook_abort(struct session *session, double percent);
