/* Before the first write: compares what a plan would write with what the application wrote, for
 * write.compare, and looks for keys that may be the only copy of their data, for write.existing. */
#pragma once

#include "source/source.h"

/* Puts a `struct comparison` (session/comparison.h) and `was_edited` into each tier's result. Call
 * it after sources_open and just before the first write: it may start a tier's query, which the
 * transfer then goes on with.
 *
 * A Redis that refuses to be read is a finding. It fails only if the job must stop. */
bool compare_sources(struct sources *sources, struct session *session, struct error *err);

/* Comes just before a tier's own first write. Compares and judges it if it `awaits_requests`. */
bool compare_again(const struct sources *sources, size_t index, struct session *session,
                   struct error *err);

/* The comparison of one tier, whatever its write.compare, with keys that the caller has found in
 * the session's Redis, which all count as the application's. The texts of `comparison` lie in the
 * result's arena. */
bool compare_keys(struct source *source, const struct slice *names, size_t name_count,
                  struct comparison *comparison, struct error *err);

static inline bool compare_stops(const struct tier *tier) {
    return tier->write.compare == COMPARE_BLOCK || tier->write.compare == COMPARE_REQUIRE;
}

/* Fails with ERROR_BLOCKED for what compare_sources found, or warns of it under `compare: warn`. */
bool compare_judge(const struct sources *sources, struct session *session, struct error *err);
bool compare_judge_tier(const struct sources *sources, size_t index, struct session *session,
                        struct error *err);

/* Whether a copy tier would replace values in the target with others. If its sample has such a key,
 * sets `*only_copy` to a text in the result's arena that names it. */
bool compare_copy(struct source *source, const char **only_copy, struct error *err);
