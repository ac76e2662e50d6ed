/* Finds out which keys the application misses, when the plan's keys were not enough for the gate.
 */
#pragma once

#include "redis/observe.h"
#include "session/session.h"

/* Watches the first primary's next thousand keys with MONITOR, for at most a second. Gives the
 * patterns that were missed most, or no text if it cannot tell. */
struct shown cold_keys_find(struct session *session, const struct observation *primaries);
