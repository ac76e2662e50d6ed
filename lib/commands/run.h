/* `run`: warms the cache in the steps of the plan's rollout. */
#pragma once

#include "commands/rollout.h"

/* Its own result is a struct rollout_result. */
bool command_run(struct session *session, struct error *err);
