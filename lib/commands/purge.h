/* `purge`: removes a plan's keys without an avalanche. */
#pragma once

#include "session/session.h"

bool command_purge(struct session *session, struct error *err);
