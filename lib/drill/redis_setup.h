/* Sets Redis up for one run of a scenario, and clears it again. */
#pragma once

#include "drill/scenarios.h"

/* Warms the keys with the same writer as `run`, and builds the plan's filter, as `setup`
 * asks. It uses the session's database connections, and closes them. Settles the session if it
 * fails. */
bool setup_write_keys(struct session *session, struct drill_keys *keys,
                      const struct run_setup *setup, struct error *err);
/* Removes every key that the run can have written. */
bool setup_remove_keys(struct session *session, const struct drill_keys *keys, struct error *err);
/* Fails with ERROR_BLOCKED unless Redis has room for all of the drill's keys and connections. The
 * readers fill keys as an application would, so nothing checks their writes. */
bool setup_check_room(struct session *session, const struct drill_keys *keys, uint64_t clients,
                      struct error *err);
