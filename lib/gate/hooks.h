/* Runs a plan's hooks: argument lists, never shell lines, in the plan's directory. */
#pragma once

#include "session/session.h"

/* Fails with ERROR_PLAN if a traffic step would meet a hook that cannot be run. */
bool hooks_check(const struct plan *plan, struct error *err);
/* Fails with ERROR_FAILED unless the hook exits 0 in time. */
bool hook_shift_traffic(struct session *session, double percent, struct error *err);
/* Runs even after a signal or the deadline, since it is what takes the traffic away again.
 * Its failure is a warning: the run has failed already. */
void hook_abort(struct session *session, double percent);
