/* Writes a plan: checks that it may begin, moves its keys through its sink step by step, and builds
 * its filters. A writer must live until the session has settled. */
#pragma once

#include "bloom/filter.h"
#include "gate/throttle.h"
#include "request/fill.h"
#include "store/store.h"
#include "write/changed.h"
#include "write/dry_run.h"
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

/* sink.c gives each key its TTL, queues its commands, and counts what Redis acknowledges. */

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
/* After a failure, once Redis has answered or the session has settled: removes the keys that were
 * written and not rechecked. */
void writer_remove_unchecked(struct writer *writer);
/* Queues the removal of a key that the tier gives no longer. */
bool writer_remove(struct tier_writer *tier, struct slice key, enum count count, struct error *err);
/* Writes a key a second time, with no recheck. It counts only as `changed`. */
bool writer_rewrite(struct tier_writer *tier, const struct item *item, struct error *err);

/* writer.c: */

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
