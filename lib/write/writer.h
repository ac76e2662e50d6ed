/* Writes a plan: checks that it may begin, moves its keys through write/sink.h step by step, and
 * builds its filters. */
#pragma once

#include "write/dry_run.h"
#include "write/sink.h"

/* Call writer_close even if it fails; after a failure, only once the session has settled. */
bool writer_open(struct writer *writer, struct session *session, const struct sources *sources,
                 struct bloom_filters filters, struct write_options options, struct error *err);
void writer_close(struct writer *writer);
/* Opens `standby` if any rows will be read twice, and refuses one that cannot be waited for.
 * writer_open does this itself. */
bool writer_open_standby(struct standby *standby, struct session *session,
                         const struct sources *sources, bool has_filters, bool rechecks,
                         struct error *err);
/* Comes before the first write. Refuses a schedule that passes ttl.max, and unless `latest` is
 * NULL, a plan that does not fit in memory. A refresh of such a plan goes on instead, and adds no
 * key. */
bool writer_prepare(struct writer *writer, const struct observation *latest, enum step_needs needs,
                    struct error *err);
/* Begins to watch Redis's memory and health. writer_write does so itself. */
void writer_watch(struct writer *writer, const struct observation *latest);
/* Fails with ERROR_BLOCKED if a refresh has passed over keys for want of memory. */
bool writer_judge_shortage(struct writer *writer, struct error *err);
/* Writes and rechecks until `percent` of the plan is done, and waits for every reply. */
bool writer_write(struct writer *writer, double percent, const struct observation *latest,
                  struct error *err);
/* Forgets all that was written, so that it is written again. Nothing may be in flight. */
void writer_rewind(struct writer *writer);

/* For a job that moves one batch after another through `transfer`, with keyed sources. Each
 * batch's counts go to `results`. The session's result and its record of expiries stay. */
void writer_open_for_batches(struct writer *writer, struct session *session,
                             const struct sources *sources, struct tier_result *results,
                             struct sink sink);
/* Comes before each batch, once its entries are in the sources. Only the TTL schedules and the
 * throttle carry over. Nothing may be in flight. */
void writer_next_batch(struct writer *writer);
