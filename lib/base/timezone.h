/* The system's time zones, by names such as Europe/Berlin. */
#pragma once

#include "base/error.h"

/* Fails with ERROR_PLAN unless the system knows the time zone. */
bool timezone_check(const char *name, struct error *err);
/* Seconds east of UTC at a Unix time. Calls change TZ for a moment, so they belong on one thread.
 */
int64_t timezone_offset(const char *timezone, int64_t moment);
