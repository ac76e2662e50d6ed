/* Compares what a plan would write with what the application wrote: write.compare. */
#pragma once

#include "source/source.h"

/* Which of a list's rows the command reads. With DUE_ROWS, `compare: warn` reads others only if the
 * keys do not have the planned form. */
enum rows_read { ALL_ROWS, DUE_ROWS };

/* Compares each tier whose write.compare is not off, and puts a `struct comparison`
 * (session/comparison.h) into its result. Call it once, after sources_open and just before the
 * first write: it may start a tier's query, which the transfer then goes on with.
 *
 * What cannot be read is FINDING_UNKNOWN. It fails only if the job must stop, as for a signal. */
bool compare_sources(struct sources *sources, struct session *session, enum rows_read rows,
                     struct error *err);

/* The same for one tier, whatever its write.compare, with keys that the caller has found in the
 * session's Redis. It logs nothing. The texts of `comparison` lie in the result's arena. */
bool compare_keys(struct source *source, const struct slice *names, size_t name_count,
                  struct comparison *comparison, struct error *err);

static inline bool compare_blocks(const struct source *source,
                                  const struct comparison *comparison) {
    return source->tier->write.compare == COMPARE_BLOCK &&
           (comparison->finding == FINDING_INCOMPATIBLE || comparison->finding == FINDING_MISNAMED);
}

/* Warns of what compare_sources found, or fails with ERROR_BLOCKED under `compare: block`. */
bool compare_judge(const struct sources *sources, struct session *session, struct error *err);
