/* Turns a table's changes into marks: the key cells whose keys must be made right. */
#pragma once

#include "follow/pending.h"
#include "protocol/pgoutput.h"
#include "session/session.h"

/* Works out the tables of the tiers and filters. Needs session->pg. Fails with ERROR_PLAN for a
 * plan that cannot be followed, or a server that is not set up; the hint then has the SQL. Later
 * calls add to `marks`. They set `*has_gap`, and never clear it, if rows came or went with no
 * message of their own, as after TRUNCATE: the caller must then compare the whole plan. */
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

/* Looks at the catalog again; call it each second. It fails with ERROR_PLAN after a migration, as
 * watch_resolve may. */
bool watch_review(struct watch *watch, struct error *err);
bool watch_find_migration(struct watch *watch, bool *has_migrated, struct error *err);
/* Works the tables out anew, and marks the whole of each target that a migration may have altered.
 * The stream must be paused. */
bool watch_renew(struct watch *watch, struct error *err);

/* Why a target must be read again though no change of it is known. */
struct watch_limits {
    bool has_untraced_table;
    const char *unseen_input; /* as in postgres/scans.h */
    const char *unsent_table; /* one that has ceased to send its changes, or NULL */
};
struct watch_limits watch_limits_of(const struct watch *watch, size_t target);
