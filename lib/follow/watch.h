/* Turns a table's changes into marks: the key cells whose keys must be made right. */
#pragma once

#include "protocol/pgoutput.h"
#include "session/session.h"

/* A target is what a mark is for. The plan's tiers come first, by their place in the plan, and
 * then its Bloom filters. `parts` are as in key/template.h, empty for a key with no placeholder,
 * and last for the call, which must not wait. A mark may come more than once. */
typedef void watch_marker(void *context, size_t target, struct slice parts);

/* Works out the tables of the tiers and filters that the options select, and warns of what it
 * cannot follow. Needs session->pg. Fails with ERROR_PLAN for a plan that cannot be followed, or a
 * server that is not set up; the hint then has the SQL. */
struct watch *watch_open(struct session *session, watch_marker *mark, void *context,
                         struct error *err);
void watch_close(struct watch *watch); /* takes NULL */

/* Takes every message of the stream, in order. It never waits.
 * Sets `*is_gap`, and never clears it, if keys changed that it cannot name,
 * as after TRUNCATE: the caller must then compare the whole plan. */
bool watch_take(struct watch *watch, const struct pgoutput_message *message, bool *is_gap,
                struct error *err);

/* How many changes need a question to PostgreSQL before their keys are known, such as those of a
 * table with a watch.query. Their position must not be confirmed until then. */
size_t watch_backlog(const struct watch *watch);
/* Works the backlog off. Every commit that was taken before the call must be visible; what is taken
 * during it stays in the backlog. It stops early once it has made `room` bytes of marks. After a
 * failure, nothing is lost and it can be called again. */
bool watch_resolve(struct watch *watch, size_t room, bool *is_gap, struct error *err);

/* The tables may change while they are followed. This looks at the catalog again, and fails as
 * watch_open does if changes can no longer arrive. Sets `*is_gap` if rows came or went that the
 * stream does not tell of, as when a partition is attached. Call it every few seconds. */
bool watch_review(struct watch *watch, bool *is_gap, struct error *err);
