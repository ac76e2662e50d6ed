/* The sink that writes: it gives each key its TTL, queues its commands, and counts what Redis
 * acknowledges. It must live until the session has settled. */
#pragma once

#include "bloom/filter.h"
#include "gate/throttle.h"
#include "store/large_collection.h"
#include "write/changed.h"
#include "write/rebuild_locks.h"
#include "write/recheck.h"
#include "write/tier_ttls.h"

enum write_scope { WRITE_ALL, WRITE_RESUME, WRITE_DUE, WRITE_CHANGED };

/* WRITE_CHANGED takes in the keys that are due, and those that disagree with their rows. */
static inline bool scope_is_refresh(enum write_scope scope) {
    return scope == WRITE_DUE || scope == WRITE_CHANGED;
}

struct writer {
    struct session *session;
    const struct sources *sources;
    enum write_scope scope;
    struct bloom_filters filters;
    bool ignores_max_bad_rows;
    bool takes_batches;
    struct tier_result *results;
    struct transfer transfer;
    struct tier_ttls tier_ttls;
    struct coverage coverage;
    struct throttle throttle;
    struct standby standby;
    struct rebuild_locks locks;
    struct changes changes;
    struct large_collection aside;
    struct tier_writer {
        struct writer *writer;
        struct flow *flow;
        struct number_map copies; /* how the copies of each key have fared so far */
        struct recheck recheck;
    } * tiers;
    struct buffer name, string, example;
};

/* Call writer_close even if it fails. */
bool writer_open(struct writer *writer, struct session *session, const struct sources *sources,
                 struct bloom_filters filters, enum write_scope scope, bool ignores_max_bad_rows,
                 struct error *err);
void writer_close(struct writer *writer);
/* Writes until `percent` of the plan is done, and waits for every reply. */
bool writer_write(struct writer *writer, double percent, const struct observation *latest,
                  struct error *err);
/* Forgets all that was written, so that it is written again. Nothing may be in flight. */
void writer_rewind(struct writer *writer);

/* For a job that moves one batch after another through `transfer`, with keyed sources. Each
 * batch's counts go to `results`. The session's result and its record of expiries stay. */
void writer_open_for_batches(struct writer *writer, struct session *session,
                             const struct sources *sources, struct tier_result *results);
/* Comes before each batch, once its entries are in the sources. Only the TTL schedules and the
 * throttle carry over. Nothing may be in flight. */
void writer_next_batch(struct writer *writer);
