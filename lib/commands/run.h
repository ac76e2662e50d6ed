/* `run`: the steps of a plan, with the gate between them. */
#pragma once

#include "write/writer.h"

/* One way through the session's plan, under its lease. It settles the session if it fails, except
 * when a pass of refresh --every is merely refused. */
bool rollout_perform(struct session *session, enum write_scope scope, struct error *err);

bool command_run(struct session *session, struct error *err);
