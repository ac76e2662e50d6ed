/* `discover`: the hottest keys of a Redis, or of a MONITOR capture. */
#pragma once

#include "session/session.h"

bool command_discover(struct session *session, struct error *err);
