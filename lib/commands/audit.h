/* `audit` and `respread`: the expiries of keys that anyone wrote. */
#pragma once

#include "session/session.h"

/* Fails with ERROR_BLOCKED past --max-expiries-per-second. */
bool command_audit(struct session *session, struct error *err);
bool command_respread(struct session *session, struct error *err);
