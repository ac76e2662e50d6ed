/* `run`: the steps of a plan, with the gate between them. */
#pragma once

#include "job/session.h"

bool job_run(struct session *session, struct error *err);
