/* `drill`: plays the application through each scenario, unprotected and protected. */
#pragma once

#include "session/session.h"

/* Fails with ERROR_BLOCKED if a protected run passes --max-db-qps. */
bool command_drill(struct session *session, struct error *err);
