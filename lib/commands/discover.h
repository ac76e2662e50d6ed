/* `discover`: the hottest keys of a Redis, or of a MONITOR capture. */
#pragma once

#include "session/session.h"

bool job_discover(struct session *session, struct error *err);
