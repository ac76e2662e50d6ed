/* Turns a table's changes into marks: the key cells whose keys must be made right. */
#pragma once

#include "follow/pending.h"
#include "protocol/pgoutput.h"
#include "session/session.h"

/* Works out the tables of the tiers and filters that the options select, and warns of what it
 * cannot follow. Needs session->pg. Fails with ERROR_PLAN for a plan that cannot be followed, or a
 * server that is not set up; the hint then has the SQL.
 * Later calls add to `marks`. They set `*has_gap`, and never clear it, if keys changed that they
 * cannot name, as after TRUNCATE: the caller must then compare the whole plan. */
struct watch *watch_open(struct session *session, struct pending *marks, bool *has_gap,
                         struct error *err);
void watch_close(struct watch *watch); /* takes NULL */

/* Takes every message of the stream, in order. It never waits. */
bool watch_take(struct watch *watch, const struct pgoutput_message *message, struct error *err);

/* How many changes need a question to PostgreSQL before their keys are known, such as those of a
 * table with a watch.query. Their position must not be confirmed until then. */
size_t watch_backlog(const struct watch *watch);
/* Works the backlog off, and stops early once it has made `room` bytes of marks. The stream must be
 * paused, and every commit that was taken must be visible. After a failure, nothing is lost and it
 * can be called again. */
bool watch_resolve(struct watch *watch, size_t room, struct error *err);

/* The tables may change while they are followed. This looks at the catalog again, and fails as
 * watch_open does if changes can no longer arrive. Sets `*has_gap` if rows came or went that the
 * stream does not tell of, as when a partition is attached. Call it every few seconds. */
bool watch_review(struct watch *watch, struct error *err);
