/* `refresh`: writes the keys that are due, once or again and again. */
#pragma once

#include "session/session.h"

bool command_refresh(struct session *session, struct error *err);
