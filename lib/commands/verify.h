/* `verify`: compares Redis with PostgreSQL. */
#pragma once

#include "session/session.h"

/* Fails with ERROR_BLOCKED on any finding. */
bool command_verify(struct session *session, struct error *err);
