/* The sink that writes: it gives each key its TTL, queues its commands, and counts what Redis
 * acknowledges. It must live until the session has settled. */
#pragma once

#include "bloom/filter.h"
#include "gate/throttle.h"
#include "request/fill.h"
#include "store/store.h"
#include "write/changed.h"
#include "write/rebuild_locks.h"
#include "write/recheck.h"
#include "write/tier_ttls.h"

enum write_scope { WRITE_ALL, WRITE_RESUME, WRITE_DUE, WRITE_CHANGED };

/* WRITE_CHANGED takes in the keys that are due, and those that disagree with their rows. */
static inline bool scope_is_refresh(enum write_scope scope) {
    return scope == WRITE_DUE || scope == WRITE_CHANGED;
}

/* For a job in which changes are applied too. It leaves no key stale: it ignores rebuild locks, and
 * removes the key of a bad row. */
struct write_watch {
    /* Is told of each key that the plan gives. It may not wait. */
    bool (*note_key)(void *context, const struct tier_progress *progress, struct slice key,
                     struct error *err);
    /* Is asked before each write or removal. May be NULL. */
    bool (*may_touch)(void *context, struct slice key);
    void *context;
};

struct write_options {
    enum write_scope scope;
    bool ignores_max_bad_rows;
    bool accepts_empty_tiers; /* and those over max_missing: to follow, they are changes like any
                                 other */
    const struct write_watch *watch; /* may be NULL */
    bool skips_recheck; /* follow deals with every change anyway, and nobody reads the drill's keys
                         */
};

struct writer {
    struct session *session;
    const struct sources *sources;
    struct write_options options;
    struct bloom_filters filters;
    bool takes_batches;
    struct sink sink;
    struct tier_result *results;
    struct transfer transfer;
    struct tier_ttls tier_ttls;
    struct coverage coverage;
    struct room room;
    struct error
        shortage; /* why a refresh first passed over a key; its kind is ERROR_NONE if none */
    bool is_shortage_explained, has_too_many_bad_rows;
    struct throttle throttle;
    struct standby standby;
    struct rebuild_locks locks;
    struct changes changes;
    struct large_collection aside;
    struct tier_writer {
        struct writer *writer;
        struct tier_progress *progress;
        struct number_map copies; /* how the copies of each key have fared so far */
        bool rechecks, is_noted;  /* the latter: the key that is being written is in the journal */
        struct recheck recheck;
        struct fill *fill;      /* NULL unless the application fills the tier, and it has begun */
        struct key_set written; /* under `keep`, the journal's keys that were not kept */
    } * tiers;
    struct buffer name, string, example;
};

/* The sink that its options ask for. */
struct sink writer_sink(struct writer *writer);
/* Writes the item without asking what its key holds. */
bool writer_put(struct writer *writer, struct tier_progress *progress, const struct item *item,
                struct error *err);
/* Takes a failure. True if it was for want of room in a refresh, which goes on, so that the keys
 * that exist are still replaced. */
bool writer_pass_over(struct writer *writer, struct error *err);
/* Ends a step of each request tier, or the tier itself. */
bool writer_await_requests(struct tier_writer *tier, struct error *err);
/* Removes the keys whose rows have changed since they were written. */
bool writer_recheck(struct tier_writer *tier, bool is_last, struct error *err);
/* For a job that has stopped, and whose session has settled: removes the keys that were written and
 * not rechecked. */
void writer_remove_unchecked(struct writer *writer);
/* Queues the removal of a key that the tier gives no longer. */
bool writer_remove(struct tier_writer *tier, struct slice key, struct error *err);
