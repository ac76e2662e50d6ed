/* Waits for a PostgreSQL standby to catch up with its primary, so that a second read of the rows
 * sees everything that was committed before it. */
#pragma once

#include "session/session.h"

/* With only `session` set, it never waits. */
struct standby {
    struct session *session;
    bool is_standby;
    struct pg_settings primary_settings;
    struct postgres *primary; /* NULL without postgres.primary_url */
};

bool standby_open(struct standby *standby, struct session *session, struct error *err);
/* Fails with ERROR_BLOCKED on a standby that has no primary to ask. It waits out a failover. */
bool standby_check(struct standby *standby, struct error *err);
void standby_close(struct standby *standby);
/* Waits until the standby has replayed all that the primary has committed by now. Without a
 * primary to ask, a standby is given `delay` seconds. */
bool standby_await_replay(struct standby *standby, double delay, struct error *err);
