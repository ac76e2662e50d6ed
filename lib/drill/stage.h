/* Sets Redis up for one run of a scenario, and clears it again. */
#pragma once

#include "drill/scenarios.h"

/* Warms the catalog with the same writer as `run`, and builds the plan's filter, as `staging`
 * asks. It uses the session's database connections, and closes them. Settles the session if it
 * fails. */
bool stage_set(struct session *session, struct catalog *catalog, const struct staging *staging,
               struct error *err);
/* Removes every key that the run can have written. */
bool stage_clear(struct session *session, const struct catalog *catalog, struct error *err);
