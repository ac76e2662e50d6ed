/* How a Redis is doing as a whole, for `audit`. */
#pragma once

#include "session/session.h"

/* Watches it for ten windows. What the server denies is noted as not checked. */
bool vitals_measure(struct session *session, struct vitals *vitals, struct error *err);
