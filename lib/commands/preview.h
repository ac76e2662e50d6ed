/* `preview`: reads a plan's rows, and says what a run would write. */
#pragma once

#include "session/session.h"

bool command_preview(struct session *session, struct error *err);
